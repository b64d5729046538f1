"""Small private functions and older paths that libraries use, and that do real work."""

import collections
import importlib
import io
import operator
import pickle
import sys
import weakref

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
                del types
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
        import functorch
        assert torch.__name__ == "torch" and linalg is torch.linalg and functorch.vmap is torch.vmap
    """)


def test_mpi4py_without_a_library_looks_absent(tmp_path):
    done = run_script(tmp_path, """
        try:
            from mpi4py import MPI
        except ImportError as error:
            print(error)
    """, MPI4PY_LIBMPI=str(tmp_path / "absent.so"))
    assert "cannot load MPI library" in done.stdout


def test_swapped_tensors_keep_only_their_identities():
    def program(torch):
        weight, plain = torch.nn.Parameter(torch.ones(2)), torch.arange(3.0)
        weight.note = "kept"
        (weight * 2).sum().backward()
        torch.utils.swap_tensors(weight, plain)
        (plain * 3).sum().backward()
        return weight, type(weight).__name__, weight.grad, plain, type(plain).__name__, plain.grad, plain.note

    agree(program)
    fail_alike(lambda torch: [weakref.ref(x := torch.ones(1)), torch.utils.swap_tensors(x, torch.ones(1))])


def test_tensor_is_swapped_into_a_module():
    def program(torch):
        layer, swap = torch.nn.BatchNorm1d(2), submodule(torch, "nn.utils._named_member_accessor").swap_tensor
        return swap(layer, "weight", torch.zeros(2)), swap(layer, "running_var", torch.zeros(2)), layer.state_dict()

    agree(program)


def test_weak_mapping_goes_by_identity():
    def program(torch):
        first, second = torch.ones(2), torch.ones(2)
        table = submodule(torch, "utils.weak").WeakIdKeyDictionary({first: 1, second: 2})
        seen = [table[first], table[second], first.clone() in table, 3 in table, table == table.copy()]
        del first
        return seen, list(table.items())

    agree(program)


def test_context_decorates_functions_and_generators():
    def program(torch):
        seen = []

        class Noting(submodule(torch, "utils._contextlib")._DecoratorContextManager):
            def __enter__(self):
                seen.append("in")

            def __exit__(self, *_):
                seen.append("out")

        @Noting()
        def echo():
            seen.append((yield 1))
            yield 2

        running = echo()
        return Noting()(abs)(-1), next(running), running.send("sent"), running.close(), seen

    agree(program)


def test_helpers_for_traced_code_take_plain_numbers():
    agree(lambda torch: [(item, type(item)) for item in (
        torch.sym_int(2.7), torch.sym_float(2), torch.sym_not(0), torch.sym_sqrt(4), torch.sym_max(3, 2.0),
        torch.sym_min(1, 2), torch.sym_ite(False, 1, 2), torch.sym_sum([1, 2]))])
    agree(lambda torch: (torch._shape_as_tensor(torch.ones(2, 3)),
                         torch.cond(False, torch.sin, torch.cos, (torch.ones(1),))))
    count, total = torchshim.while_loop(lambda i, _: i < 3, lambda i, x: (i + 1, x * 2), (0, torchshim.ones(1)))
    assert (count, total.item()) == (3, 8)


def test_boolean_mask_becomes_one_to_add():
    agree(lambda torch: [torch.nn.functional._canonical_mask(
        mask, "mask", torch.nn.functional._none_or_dtype(mask), "other", torch.float64)
        for mask in (None, torch.tensor([True, False]), torch.ones(2))])


@pytest.mark.parametrize("path, same", [
    ("functional.einsum", "einsum"), ("functional.F", "nn.functional"),
    ("nn.modules.batchnorm.SyncBatchNorm", "nn.SyncBatchNorm"),
    ("cuda.amp.grad_scaler.GradScaler", "cuda.amp.GradScaler"),
    ("cuda.amp.autocast_mode.autocast", "cuda.amp.autocast"),
    ("DisableTorchFunctionSubclass", "_C.DisableTorchFunctionSubclass")])
def test_module_shows_what_pytorchs_imports(path, same):
    agree(lambda torch: operator.attrgetter(path)(torch) is operator.attrgetter(same)(torch))


def test_dtypes_that_no_tensor_has_serve_comparisons():
    agree(lambda torch: (str(torch.bits8), str(torch.uint4), torch.ones(1).dtype == torch.uint4,
                         pickle.loads(pickle.dumps(torch.bits8)) is torch.bits8))
    for call in (lambda: torchshim.zeros(1, dtype=torchshim.bits8), lambda: torchshim.ones(1).to(torchshim.uint4)):
        with pytest.raises(TypeError):
            call()


def test_distributed_checkpoint_fills_an_empty_dict(tmp_path):
    def program(torch):
        dcp, utils = submodule(torch, "distributed.checkpoint"), submodule(torch, "distributed.checkpoint.format_utils")
        dcp.save({"model": {"a": torch.ones(2)}, "step": 3}, checkpoint_id=tmp_path / torch.__name__, no_dist=True)
        found = [{}, {}]
        for state, keys in zip(found, (None, {"model"})):
            utils._load_state_dict(state, dcp.FileSystemReader(tmp_path / torch.__name__), no_dist=True,
                                   planner=utils._EmptyStateDictLoadPlanner(keys=keys))
        return [dict(sorted(state.items())) for state in found]

    agree(program)


def test_functorch_makes_functions_of_models():
    def program(torch):
        functorch = importlib.import_module("torchshim._alias.bootstrap." * (torch is torchshim) + "functorch")
        x = torch.randn(4, 2)
        models = [torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2)) for _ in "ab"]
        plain, weights = functorch.make_functional(models[0][0], disable_autograd_tracking=True)
        whole, parameters, buffers = functorch.make_functional_with_buffers(models[0])
        ensemble, *stacked = functorch.combine_state_for_ensemble(models)
        return (functorch.grad(lambda given: plain(given, x).sin().sum())(weights), whole(parameters, buffers, x),
                buffers, models[0].state_dict(), functorch.vmap(ensemble, (0, 0, None))(*stacked, x))

    agree(program)
