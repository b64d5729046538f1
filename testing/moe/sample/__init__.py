"""Files that other programs wrote. They are never written again.

fastmoe.pt: states and results of FastMoE ee3c561 on PyTorch's CPU, with its CUDA kernels replaced by plain tensor code.
released*: what torchshim 0.1.0 saved of three layers, with their outputs.
"""

from pathlib import Path

SAMPLE = Path(__file__).parent
