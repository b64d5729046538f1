"""A folder for the import path of child processes. Its `torch.py` is not meant to be imported from here."""
