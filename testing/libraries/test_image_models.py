"""The models of torchvision and timm give PyTorch's first weights, outputs, gradients and running statistics."""

import numpy as np
import pytest

from testing.libraries.image_families import OTHER_TASKS, TIMM, TORCHVISION

CLASSIFIERS = {name: (library, name, *entry) for library, table in (("torchvision", TORCHVISION), ("timm", TIMM))
               for name, entry in table.items()}
QUICK = ("resnet18", "squeezenet1_1", "shufflenet_v2_x0_5", "DenseNet", "SwinTransformer", "VisionTransformer",
         "test_convnext", "test_efficientnet", "test_nfnet", "eva02_tiny_patch14_224", "sequencer2d_s")
# Compiling costs seconds a model, so these stand for the rest.
COMPILED = (*QUICK, "mobilenet_v3_small", "test_byobnet", "resnest14d", "pvt_v2_b0", "mobilevit_xxs")
# Of a tensor's largest element. Some float64 models still compute their position tables in float32.
TOLERANCES = {"first": 1e-6, "float32": 1e-4, "float64": 1e-6}
# Every later layer norm cancels this bias, so its gradient is zero. Each side must find that, to ten roundings.
CANCELLED = "mlp_tokens.fc2.bias"


def thorough_but(quick, names):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.thorough) for name in names]


def assert_close(actual, expected):
    for run, groups in expected.items():
        for group, arrays in groups.items():
            assert list(actual[run][group]) == list(arrays)
            # A gradient that is zero in theory, as for a bias before a normalisation, holds only the others' rounding.
            largest = max((np.abs(item).max() for item in arrays.values()), default=1)
            floor = 1e-3 * largest
            assert 0 < largest < np.inf
            for name, item in arrays.items():
                if group == "gradients" and name.endswith(CANCELLED):
                    assert np.abs([actual[run][group][name], item]).max() < 10 * np.finfo(run).eps * largest
                    continue
                np.testing.assert_allclose(actual[run][group][name], item, 0, strict=True, err_msg=f"{run} {name}",
                                           atol=TOLERANCES[run] * (np.abs(item).max() + floor))


@pytest.mark.parametrize("name", thorough_but(QUICK, CLASSIFIERS))
def test_classifier(sides, name):
    assert_close(*sides.both("image_models.passes", *CLASSIFIERS[name]))


@pytest.mark.parametrize("name", thorough_but(("test_efficientnet", "VisionTransformer"), COMPILED))
def test_classifier_compiled(sides, name):
    assert_close(*sides.both("image_models.compiled_pass", *CLASSIFIERS[name]))


@pytest.mark.thorough
@pytest.mark.parametrize("name", OTHER_TASKS)
def test_model_for_another_task(sides, name):
    assert_close(*sides.both("image_models.other_task", name, *OTHER_TASKS[name]))


def test_published_weights(sides):
    sides.agree("image_tools.pretrained", sides.download("timm/resnet18.a1_in1k"))
