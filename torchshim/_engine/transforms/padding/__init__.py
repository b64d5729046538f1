"""Kernels that serve every size up to a capacity. They take larger arrays, and the true sizes as further inputs."""
