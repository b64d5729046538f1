"""The host's back end, and the forms in which XLA's CPU compiler is right and fast."""
