"""Through `as_jax` and under `jax.jit`, the libraries' models give the outputs, gradients and buffers of eager mode.

The other tests here compare eager mode with PyTorch.
"""

import numpy as np
import pytest

from testing.libraries.architectures import TASKS
from testing.libraries.image_families import OTHER_TASKS, TIMM, TORCHVISION

ARCHITECTURES = {name: task for task, table in TASKS.items() for name in table}
CLASSIFIERS = {name: (library, name, *entry) for library, table in (("torchvision", TORCHVISION), ("timm", TIMM))
               for name, entry in table.items()}
QUICK = {"mixtral", "bert", "beit_base_patch16_224"}
# It asks whether any token has global attention, and takes shapes from how many do.
UNTRACEABLE = "longformer"


def cases(names):
    return [pytest.param(name, marks=() if name in QUICK else pytest.mark.thorough) for name in names]


def assert_close(traced, eager, tolerance=1e-4):
    """To a part of each array's largest element, or of the group's where it holds nothing but rounding errors."""
    assert max(np.abs(item).max() for item in eager["gradients"].values()) > 0
    for group, arrays in eager.items():
        assert traced[group].keys() == arrays.keys()
        floor = 1e-2 * max((np.abs(item).max(initial=0) for item in arrays.values()), default=0)
        for name, item in arrays.items():
            assert np.isfinite(item).all() and traced[group][name].shape == item.shape
            np.testing.assert_allclose(traced[group][name], item, 0, tolerance * (np.abs(item).max(initial=0) + floor),
                                       err_msg=f"{group} {name}")


@pytest.mark.parametrize("name", cases(sorted(ARCHITECTURES.keys() - {UNTRACEABLE})))
def test_architecture(sides, name):
    assert_close(*sides.ours("bridging.architecture", ARCHITECTURES[name], name))


@pytest.mark.thorough
def test_architecture_that_reads_values_names_the_line(sides):
    with pytest.raises(pytest.fail.Exception, match=r"TracedValueError: .*modeling_longformer.py:\d+ needs"):
        sides.ours("bridging.architecture", ARCHITECTURES[UNTRACEABLE], UNTRACEABLE)


@pytest.mark.parametrize("name", cases(CLASSIFIERS))
def test_classifier(sides, name):
    assert_close(*sides.ours("bridging.classifier", *CLASSIFIERS[name], False))


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["resnet18", "DenseNet", "test_efficientnet", "test_nfnet", "levit_128s"])
def test_classifier_in_training(sides, name):
    assert_close(*sides.ours("bridging.classifier", *CLASSIFIERS[name], True), 1e-6)


@pytest.mark.thorough
@pytest.mark.parametrize("name", OTHER_TASKS)
def test_model_for_another_task(sides, name):
    assert_close(*sides.ours("bridging.other_task", name, *OTHER_TASKS[name]))


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["llama", "gpt2", "gemma2"])
def test_cache_passes_between_jitted_calls(sides, name):
    kind, traced, eager = sides.ours("bridging.decoded", name)
    assert kind.startswith("CausalLMOutput")
    np.testing.assert_allclose(traced, eager, 1e-4, 1e-5)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["llama", "gpt2", "bert"])
def test_export_with_a_dynamic_batch_and_length(sides, name):
    np.testing.assert_allclose(*sides.ours("bridging.exported", ARCHITECTURES[name], name), 1e-4, 1e-5)
