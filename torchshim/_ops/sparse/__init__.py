"""Sparse tensors: where their entries lie, on the host, and the ops, which compute on their values."""
