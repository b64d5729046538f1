"""Small sparse tensors for either side, and the form in which results are compared."""

import copy

KINDS = {"u": "uncoalesced COO", "c": "coalesced COO", "r": "CSR", "s": "CSC", "h": "COO with a dense dimension",
         "b": "a batch in CSR", "D": "dense"}


def make(torch, kind, device="cpu", dtype="float32", turned=False):
    """A 3 by 3 matrix of one of `KINDS`, or a batch of two. `turned` gives another pattern."""
    dense = torch.tensor([[0.5, 0, -0.25], [0, 0, 0.75], [0.125, 0, 0]], dtype=getattr(torch, dtype), device=device)
    dense = dense * (1 + 0.5j) if dense.is_complex() else dense
    if kind == "u":
        indices = torch.tensor([[2, 0, 0, 1, 0], [0, 0, 2, 2, 2]], device=device)
        values = torch.stack([dense[2, 0], dense[0, 0], 3 * dense[0, 2], dense[1, 2], -2 * dense[0, 2]])
        return torch.sparse_coo_tensor(indices.flip(0) if turned else indices, values, (3, 3))
    dense = dense.t().contiguous() if turned else dense
    return {"D": lambda: dense + 1, "c": dense.to_sparse, "r": dense.to_sparse_csr, "s": dense.to_sparse_csc,
            "h": lambda: (dense * torch.tensor([[1], [0], [2]], device=device)).to_sparse(1),
            "b": lambda: torch.stack([dense, 2 * dense.t()]).to_sparse_csr()}[kind]()


def opened(item):
    """A result with each sparse tensor as its layout, its shape and its coalesced parts."""
    if isinstance(item, (list, tuple)):
        return [opened(part) for part in item]
    if isinstance(item, dict):
        return {key: opened(part) for key, part in item.items()}
    layout = str(getattr(item, "layout", "torch.strided"))
    if layout == "torch.strided":
        return item
    whole = item.detach().coalesce() if item.is_sparse else item.detach()
    names = {"coo": ["indices"], "csr": ["crow_indices", "col_indices"], "csc": ["ccol_indices", "row_indices"]}
    return [layout, tuple(item.shape), item.requires_grad, *(getattr(whole, name)() for name in names[layout[-3:]]),
            whole.values()]


def scope(torch, kinds, device="cpu", dtype="float32"):
    """The names that an expression may use: `a` and `b` of the kinds given, a dense matrix `D` and a vector `v`."""
    names = {name: make(torch, kind, device, dtype, name == "b") for name, kind in zip("ab", kinds)}
    dense = torch.randn(3, 3, dtype=getattr(torch, dtype)).to(device)
    return {"torch": torch, "F": torch.nn.functional, "copy": copy, "D": dense, "v": dense[0] * 2, **names,
            "i": torch.tensor([2, 0, 2], device=device)}


def evaluate(torch, expression, kinds, device="cpu", dtype="float32"):
    return opened(eval(expression, scope(torch, kinds, device, dtype)))  # pylint: disable=eval-used


def differentiate(torch, expression, kinds, device="cpu", dtype="float32"):
    """The gradient of every operand under a weighted sum of the result, each as a dense tensor."""
    names = scope(torch, kinds, device, dtype)
    leaves = [names[name].requires_grad_() for name in "abDv" if name in names]
    result = eval(expression, names).to_dense()  # pylint: disable=eval-used
    result.backward(torch.randn(result.shape, dtype=result.dtype).to(device))
    return [None if leaf.grad is None else leaf.grad.to_dense() for leaf in leaves]
