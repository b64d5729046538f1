"""API metadata: it raises the errors for what is missing or unsupported, and writes the two lists."""
