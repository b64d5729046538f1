"""The workers, which all tests share."""

import pytest

from testing.libraries.sides import BARE, BARE_PYTHON, Sides


@pytest.fixture(name="sides", scope="session")
def start_sides(private_cache):  # pylint: disable=unused-argument
    if not BARE_PYTHON.exists():
        pytest.fail(f"{BARE} holds no environment. Run these tests with tools/test-libraries.", pytrace=False)
    sides = Sides()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")  # trl would report each trainer that is made
        yield sides
    sides.ours.stop()
    sides.pytorch.stop()
