"""The catalog: signatures, and the errors for what is missing."""

import importlib
import inspect
import json

import pytest
import torch as pytorch

import torchshim
from testing.processes import run_script
from tools import check_layers, index_pytorch
from torchshim._catalog.missing import pytorch_contents, pytorch_index
from torchshim._catalog.records import constrained
from torchshim._catalog.survey import survey

NAMESPACES = [namespace for namespace in survey() if namespace.supported and namespace.name in pytorch_index()["core"]]
for_each_namespace = pytest.mark.parametrize("namespace", NAMESPACES, ids=lambda namespace: namespace.name)


def original(namespace):
    return index_pytorch.CLASSES.get(namespace.name) or importlib.import_module(namespace.name)


def outline(function, method):
    """What callers can depend on: names, order, kinds and plain defaults. None where PyTorch shows no signature."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[method:]
    except (TypeError, ValueError):
        return None
    plain = (bool, int, float, str, tuple, type(None))
    return [(item.kind.name, "" if item.kind in (item.VAR_POSITIONAL, item.VAR_KEYWORD) else item.name,
             repr(item.default).replace("torchshim", "torch") if isinstance(item.default, plain)
             else item.default is item.empty)
            for item in parameters if not item.name.startswith("_") or item.default is item.empty]


def accepts_the_same(ours, theirs):
    """Ours may add optional arguments at the end, and may spell out what PyTorch leaves to *args and **kwargs."""
    named = [item for item in theirs if item[1]]
    return ours == theirs or ours is not None and (
        [item for item in ours if item[1]][:len(named)] == named
        and (len(named) < len(theirs) or all(item[2] is not True or not item[1] for item in ours[len(named):])))


@for_each_namespace
def test_signatures_match_pytorchs(namespace):
    method, wrong = namespace.name in index_pytorch.CLASSES, {}
    for name, item in namespace.supported.items():
        theirs = getattr(original(namespace), name)
        if inspect.isfunction(theirs) or inspect.isclass(theirs) and inspect.isfunction(theirs.__init__):
            pair = outline(item, method), outline(theirs, method)
            if pair[1] is not None and not accepts_the_same(*pair):
                wrong[name] = [" ".join(f"{kind}:{label}={default}" for kind, label, default in side or ())
                               for side in pair]
    assert not wrong, json.dumps(wrong, indent=1)


def test_index_of_pytorchs_names_is_current():
    assert {name for name in pytorch_contents()["modules"] if not name.startswith("torch._C.")} == {
        "torch", *index_pytorch.submodules()}
    assert {"torch.sparse", "torch.distributed.rpc", "torch.ao.quantization"} <= {item.name for item in survey()}
    assert pytorch_index()["names"]["torch.nn"] == index_pytorch.public_names(pytorch.nn)


@pytest.mark.parametrize("statement, kind", [
    ("torchshim.miopen_batch_norm", AttributeError), ("torchshim.ones(1).to_mkldnn()", AttributeError),
    ("torchshim.package", AttributeError), ("import torchshim.package", ImportError),
    ("torchshim._C._jit_pass_inline", AttributeError), ("torchshim.ones(1)._lazy_clone()", AttributeError),
    ("import torchshim._dynamo.guards", ImportError), ("from torchshim._dynamo import explain", ImportError),
    ("from torchshim import _cudnn_init_dropout_state", ImportError),
    ("from torchshim import miopen_batch_norm", ImportError),
    ("from torchshim.utils import bundled_inputs", ImportError),
])
def test_missing_name_says_that_pytorch_has_it(statement, kind):
    with pytest.raises(kind, match="exists in PyTorch 2.13, but torchshim does not provide it"):
        exec(statement, {"torchshim": torchshim})  # pylint: disable=exec-used


@pytest.mark.parametrize("name", ["no_such_name", "_no_such_name"])
def test_name_that_pytorch_lacks_too_gets_the_ordinary_error(name):
    with pytest.raises(AttributeError, match=f"has no attribute '{name}'"):
        getattr(torchshim.nn, name)


def test_under_the_alias_every_module_explains_what_it_lacks(tmp_path):
    done = run_script(tmp_path, "from torch.nn.modules.module import _has_any_global_hook", check=False)
    assert "ImportError: torch.nn.modules.module._has_any_global_hook exists in PyTorch 2.13" in done.stderr


def test_unsupported_argument_raises_and_names_itself():
    function = constrained(unsupported={"sparse": "Tensors are dense."})(lambda size, sparse=False: size)
    assert function(3) == function(3, False) == 3
    for call in (lambda: function(3, True), lambda: function(3, sparse=True)):
        with pytest.raises(NotImplementedError, match="sparse=True. Tensors are dense."):
            call()


def test_layer_check_finds_each_kind_of_violation(tmp_path):
    (tmp_path / "_engine").mkdir()
    (tmp_path / "_engine" / "up.py").write_text(
        "import jax\nfrom torchshim._tensor import tensor\nimport jax._src.core\n"
        "importlib.import_module(f'torchshim.distributed.{name}')\ndevice.platform\n")
    (tmp_path / "optim.py").write_text(
        "import torch\nimport jax.numpy\nfrom torchshim._engine import flush\nimport torchshim._engine.ir.graph\n")
    assert [line.split(": ")[0].rpartition("/")[2] for line in check_layers.violations(tmp_path)] == [
        "up.py:2", "up.py:3", "up.py:4", "up.py:5", "optim.py:1", "optim.py:2", "optim.py:4"]
