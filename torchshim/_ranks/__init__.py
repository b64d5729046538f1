"""A process's life as a rank: its variables, its cores and its end. Nothing here may import NumPy or JAX."""
