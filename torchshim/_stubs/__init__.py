"""Declarations of the published names, for editors and type checkers. `tools/generate.py` writes them."""
