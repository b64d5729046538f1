"""Small private functions and older paths that libraries use, and that do real work."""

import collections
import io
import sys

import pytest

import torchshim
from testing.oracle import agree, agree_with_gradients, fail_alike, submodule
from testing.processes import run_script

Pair = collections.namedtuple("Pair", "first second")


def test_paths_of_a_trees_leaves():
    def program(torch):
        pytree = submodule(torch, "utils._pytree")
        tree = {"a": [1, (2,)], "b": Pair(3, 4), "c": collections.deque([5]), "d": torch.ones(2).max(0), "e": None}
        pairs, spec = pytree.tree_flatten_with_path(tree)
        return ([(repr(path), pytree.keystr(path), pytree.key_get(tree, path), leaf) for path, leaf in pairs],
                spec.num_nodes, spec.child(0).num_leaves, len({spec, pytree.tree_structure(tree)}),
                pytree.tree_map_with_path(lambda path, x, y: (len(path), x + y), [1, [2]], [3, [4]]),
                [(pytree.is_structseq_instance(item), pytree.is_namedtuple_instance(item), pytree.tree_is_leaf(item))
                 for item in tree.values()], isinstance(pytree.tree_structure(1), pytree.LeafSpec),
                pytree.tree_unflatten([7], pytree.TreeSpec(list, None, [pytree.LeafSpec()])))

    agree(program)


def test_questions_about_a_trees_leaves():
    def program(torch):
        pytree, tree, seen = submodule(torch, "utils._pytree"), [1, {"a": 0.0, "b": (2,)}], []
        return (pytree.tree_all(bool, tree), pytree.tree_any(bool, tree), pytree.tree_all_only(int, bool, tree),
                pytree.tree_any_only(float, bool, tree), list(pytree.tree_iter(tree)),
                pytree.arg_tree_leaves(tree, x=[5]), pytree.tree_map_only_(int, seen.append, tree) is tree, seen)

    agree(program)


def test_parts_of_printing():
    def program(torch):
        text, x = submodule(torch, "_tensor_str"), torch.rand(2, 2) * 1e-5
        with text.printoptions(precision=7, sci_mode=False):
            inside = repr(x), text.get_printoptions(), text.PRINT_OPTS.precision
        return (inside, repr(x), text._tensor_str(x, 3), text._tensor_str(x[:0], 0),
                text._str_intern(x.double(), tensor_contents="?"),
                [text._add_suffixes("abc(12", ["a" * size, "b=2"], 4, forced)
                 for size in (3, 64, 65, 66, 70, 71) for forced in (False, True)])

    agree(program)


def test_flattening_tensors_and_back():
    def program(torch, first, second):
        utils = submodule(torch, "_utils")
        flat = utils._flatten_dense_tensors([first.T, second])
        return torch.cat([part.sin().flatten() for part in utils._unflatten_dense_tensors(flat, [second, first])])

    agree_with_gradients(program, (2, 3), (4,))


def test_index_of_a_device():
    agree(lambda torch: [submodule(torch, "_utils")._get_device_index(*arguments)
                         for arguments in ((3,), ("cuda:1",), ("cpu", False, True))])
    for device in ("cpu", "cuda"):
        fail_alike(lambda torch, device=device: submodule(torch, "_utils")._get_device_index(device))


def test_code_can_tell_that_it_is_under_vmap():
    def program(torch):
        transforms, seen, shared = torch._C._functorch, [], torch.ones(1)

        def look(x):
            stack = transforms.get_interpreter_stack()
            seen.append((torch._C._are_functorch_transforms_active(), transforms.maybe_current_level(),
                         stack and [(item.key().name, item.level()) for item in stack],
                         [(transforms.is_batchedtensor(item), transforms.is_functorch_wrapped_tensor(item),
                           transforms.maybe_get_level(item)) for item in (x, shared)],
                         transforms.is_batchedtensor(x) and transforms.get_unwrapped(x).shape))
            return x

        look(shared)
        torch.vmap(torch.vmap(look))(torch.ones(2, 3, 4))
        return seen

    agree(program)


def test_questions_about_modes_and_memory():
    def program(torch):
        def answers():
            return (torch._C._is_any_autocast_enabled(), torch._C._is_torch_function_mode_enabled(),
                    torch._C._len_torch_function_stack(), torch._C._get_default_device())

        class Passing(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, func, types, args=(), kwargs=None):
                return func(*args, **kwargs or {})

        x = torch.ones(300)
        with torch.autocast("cpu"), Passing():
            inside = answers()
        return (answers(), inside, torch._C._is_alias_of(x, x[1:]), torch._C._is_alias_of(x, x + 1),
                1200 < sys.getsizeof(x.untyped_storage()) < 1400)

    agree(program)


def test_older_and_private_paths_to_public_things():
    agree(lambda torch: (
        torch.torch is torch, torch._tensor.Tensor is torch.Tensor, torch._C.dtype is torch.dtype,
        isinstance(torch.Tensor, torch._C._TensorMeta), isinstance(torch.futures.Future(), torch.Future),
        submodule(torch, "distributed.constants").default_pg_timeout, "jax" in torchshim.__config__.show(),
        submodule(torch, "distributed._tensor.device_mesh").DeviceMesh is torch.distributed.DeviceMesh))


def test_records_of_a_checkpoint_are_read_one_by_one(tmp_path):
    def program(torch):
        torch.save({"a": torch.arange(6.0)}, path := tmp_path / f"{torch.__name__}.pt")
        found = []
        for reader in (torch.PyTorchFileReader(str(path)), torch.PyTorchFileReader(io.BytesIO(path.read_bytes()))):
            found += [reader.has_record("data.pkl"), reader.has_record("x"), "data/0" in reader.get_all_records(),
                      reader.get_record("data/0"),
                      reader.get_storage_from_record("data/0", 24, torch.UntypedStorage).untyped_storage().tolist()]
            with pytest.raises(RuntimeError):
                reader.get_record("x")
        return found

    agree(program)


def test_aliased_module_is_called_torch(tmp_path):
    run_script(tmp_path, """
        import torch
        from torch import linalg
        assert torch.__name__ == "torch" and linalg is torch.linalg
    """)


def test_mpi4py_without_a_library_looks_absent(tmp_path):
    done = run_script(tmp_path, """
        try:
            from mpi4py import MPI
        except ImportError as error:
            print(error)
    """, MPI4PY_LIBMPI=str(tmp_path / "absent.so"))
    assert "cannot load MPI library" in done.stdout
