"""The workers, which all tests share."""

import pytest

from testing.libraries.sides import BARE, BARE_PYTHON, Sides


@pytest.fixture(name="sides", scope="session")
def start_sides(private_cache):  # pylint: disable=unused-argument
    if not BARE_PYTHON.exists():
        pytest.fail(f"{BARE} holds no environment. Run these tests with tools/test-libraries.", pytrace=False)
    sides = Sides()
    yield sides
    sides.ours.stop()
    sides.pytorch.stop()
