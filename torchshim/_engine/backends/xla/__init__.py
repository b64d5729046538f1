"""Compiling and launching with XLA, on any device."""
