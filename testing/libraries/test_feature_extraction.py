"""Feature extractors find PyTorch's node names, and give its features and gradients."""

import pytest

from testing.libraries.test_image_models import CLASSIFIERS, assert_close, thorough_but

# A trace takes Hiera's optional mask for given, so its extractor cannot run without one, on PyTorch either.
TRACEABLE = [name for name in CLASSIFIERS if not name.startswith("hiera")]


@pytest.mark.parametrize("name", thorough_but(("test_vit",), TRACEABLE))
def test_extractor(sides, name):
    *model, options = CLASSIFIERS[name]
    traceable = {key: item for key, item in options.items() if key != "memory_efficient"}  # it asks for requires_grad
    ours, theirs = sides.both("feature_extraction.features", *model, traceable)
    assert ours[0] == theirs[0]
    assert_close(ours[1], theirs[1])
