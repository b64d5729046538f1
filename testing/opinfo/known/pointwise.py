"""Elementwise functions."""

from testing.opinfo.known import Tolerance

ENTRIES = [
    Tolerance("special.bessel_j0 special.bessel_j1 special.bessel_y0 special.bessel_y1",
              "PyTorch's own values are off by up to 5e-7 in float64. testing/ops/test_elementwise.py holds ours to "
              "SciPy's within 1e-10.", "float64", limits=(1e-7, 1e-6)),
]
