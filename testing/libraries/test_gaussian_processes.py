"""gpytorch."""

import pytest


def test_exact_regression(sides):
    sides.agree("gaussian_processes.exact", 3, "float64")


@pytest.mark.thorough
@pytest.mark.parametrize("options", [{"steps": 50}, {"steps": 50, "dtype": "float64"},
                                     {"steps": 3, "dtype": "float64", "interpolated": True}], ids=str)
def test_exact_regression_by_cholesky(sides, options):
    sides.agree("gaussian_processes.exact", **options)


@pytest.mark.thorough
@pytest.mark.parametrize("interpolated", [False, True])
def test_exact_regression_by_conjugate_gradients(sides, interpolated):
    """The solver stops early. PyTorch's own predictions move by 8e-7 when the inputs move in their last bit."""
    sides.agree("gaussian_processes.exact", 3, "float64", 1000, interpolated, tolerance=(1e-7, 1e-5))


@pytest.mark.thorough
@pytest.mark.parametrize("dtype, method", [("float64", "Adam"), ("float32", "SGD")])
def test_variational_regression(sides, dtype, method):
    """Some first gradients should be zero, and Adam would turn their rounding in float32 into steps."""
    sides.agree("gaussian_processes.approximate", 5, dtype, method)
