"""Ops on sparse tensors against PyTorch. `samples.KINDS` explains the letters that say which operands each takes."""

import pytest

import torchshim
from testing.oracle import agree, agree_on, fail_alike, to_numpy
from testing.sparse.samples import differentiate, evaluate, make, scope
from torchshim._engine.runtime.policy import using_executor

# The operands for which PyTorch has a result, and those for which it also has gradients.
CASES = {
    "a.to_dense()": ("u c r s h b", "u c r h"),
    "a.to_dense(masked_grad=False)": ("u c r s h b", "u c r h b"),
    "a.coalesce()": ("u c h", "u c h"),
    "a.values()": ("c r s h b", "c r h b"),
    "a._values()": ("u c h", ""),
    "a.indices()": ("c h", ""),
    "a._indices()": ("u c h", ""),
    "a.is_coalesced()": ("u c h", ""),
    "a.t()": ("u c r s", "u c r"),
    "a.T": ("u c", "u c"),
    "a.mT": ("u c r s b", "u c r"),
    "a.transpose(0,1)": ("u c r s", "u c r"),
    "a.permute(1,0)": ("u c", "u c"),
    "a.clone()": ("u c r s h b", "u c r h"),
    "a.detach()": ("u c r s h b", ""),
    "a.double()": ("u c r s h b", "u c r h"),
    "-a": ("u c r s h b", "u c r h"),
    "a.abs()": ("u c r s h b", "u c r h"),
    "a.sin()": ("u c r s h b", ""),
    "a.relu()": ("u c r s h b", "u c r h"),
    "F.relu(a)": ("u c r s h b", "u c r h"),
    "a.sqrt()": ("u c r s h b", ""),
    "a*2": ("u c r s h b", "u c r h"),
    "a/2": ("u c h", "u c h"),
    "a//2": ("u c h", ""),
    "a**2": ("u c h", "u c h"),
    "a.square()": ("u c h", "u c h"),
    "a*torch.tensor(2.)": ("u c r s h b", "u c r h"),
    "a/torch.tensor(2.)": ("u c h", "u c h"),
    "a*v": ("u c h", "h"),
    "a.sum()": ("u c r s h b", "u c r s h b"),
    "a.sum(0)": ("u c h", "h"),
    "a.sum(1,keepdim=True)": ("u c r", ""),
    "a.sum((0,1))": ("u c h", "u c h"),
    "a.any()": ("u c h", ""),
    "a.norm()": ("u c h", ""),
    "torch.norm(a,1)": ("u c h", "u c h"),
    "torch.sparse.sum(a)": ("u c h", "u c h"),
    "torch.sparse.sum(a,0)": ("u c h", "u c h"),
    "torch.sparse.sum(a,(0,1))": ("u c h", "u c h"),
    "torch.sparse.softmax(a,1)": ("u c h", "u c h"),
    "torch.sparse.log_softmax(a,1)": ("u c h", "u c h"),
    "a[0]": ("u c r s h b", "h"),
    "a[0,2]": ("u c r s h b", "u c r s h"),
    "a[:,1]": ("u c r s h", ""),
    "a[None]": ("u c h", ""),
    "a.select(1,2)": ("u c r s h", ""),
    "a.index_select(0,i)": ("u c h", ""),
    "a.narrow_copy(0,0,2)": ("u c h", ""),
    "a.unsqueeze(0)": ("u c h", ""),
    "list(a)": ("u c r s h b", ""),
    "a@v": ("u c r s", "u c r s"),
    "torch.mv(a,v)": ("u c r s", "u c r s"),
    "v@a": ("u c r s", "u c r s"),
    "a.to_sparse()": ("u c r s h b", "u c r h"),
    "a.to_sparse_coo()": ("u c r s h b", "u c r h"),
    "a.to_sparse_csr()": ("u c r s b", "u c r"),
    "a.to_sparse_csc()": ("u c r s b", "u c r"),
    "a.to_sparse(1)": ("h", "h"),
    "D.sparse_mask(a)": ("u c r s h", "u c h"),
    "torch.zeros_like(a)": ("u c r s h b", ""),
    "torch.ones_like(a)": ("r s b", ""),
    "torch.zeros_like(a,layout=torch.strided)": ("u c h", ""),
    "a.new_zeros(2,2)": ("u c r s h b", ""),
    "a.new()": ("u c h", ""),
    "a.new_tensor([1])": ("u c h", ""),
    "a.is_contiguous()": ("u c h", ""),
    "a.stride()": ("u c h", ""),
    "a.storage_offset()": ("u c r s h b", ""),
    "a.type()": ("u c h", ""),
    "a.nbytes": ("r s b", ""),
    "a.is_sparse,a.is_sparse_csr": ("u c r s h b", ""),
    "a.zero_()": ("u c r s h b", ""),
    "a.mul_(2)": ("u c r s h b", ""),
    "a.div_(2)": ("u c h", ""),
    "a.neg_()": ("u c r s h b", ""),
    "a.sin_()": ("c r s h b", ""),
    "a.t_()": ("u c", ""),
    "a.isnan()": ("u c r s h b", ""),
    "a.bool()": ("u c r s h b", ""),
    "F.linear(a,D)": ("u c r s", "u c r s"),
    "F.linear(D,a)": ("u c r s", "u c r s"),
    "a.fill_(1)": ("r s b", ""),
    "a.is_pinned()": ("u c r s h b", ""),
    'torch.sparse.mm(a,D,"mean")': ("r", "r"),
    'torch.sparse.mm(a,D,"amax")': ("r", "r"),
    "torch.sparse.sampled_addmm(a,D,D)": ("r", "r"),
    "torch.addmm(D,a,D)": ("u c r s", "u c r s"),
    "torch.addmm(D,D,a)": ("r s", "r s"),
    "torch.sparse.addmm(D,a,D)": ("u c r s", "u c r"),
    "torch.addmv(v,a,v)": ("r s", "r s"),
    "torch.sspaddmm(a,a,D)": ("u c", ""),
    "torch.smm(a,D)": ("u c", ""),
    "torch.hspmm(a,D)": ("u c", ""),
    "torch.bmm(a[None],D[None])": ("u c", "u c"),
    "D[None]@a": ("u c r s", "u c r s"),
    "a.sum(1)": ("u c h", ""),
    "a.index_select(1,i)": ("u c h", ""),
    "a.narrow_copy(1,1,2)": ("u c h", ""),
    "a.unsqueeze(2)": ("u c h", ""),
    "torch.cat([a,a],1)": ("u c h", ""),
    "torch.stack([a,a],2)": ("u c h", "u c h"),
    "a*D": ("u c r h", "u c h"),
    "a*D[:,:1]": ("u c h", ""),
    "a*v[0]": ("u c r s h b", "u c r h"),
    "a/v[0]": ("u c h", "u c h"),
    "(a*2)@D": ("u c r s", "u c r s"),
    "a.t()@D": ("u c r s", "u c r s"),
    "torch.sparse.sum(a,1)": ("u c h", "u c h"),
    "torch.sparse.softmax(a,0)": ("u c h", "u c h"),
    'torch.sparse.mm(a,D,"amin")': ("r", "r"),
    "repr(a)": ("u c r s h b", ""),
    "a.sparse_dim(),a.dense_dim(),a._nnz()": ("u c r s h b", ""),
    "D.to_sparse()@D": ("u c r s h b", "u c r s h b"),
    "D.to_sparse_csr()@D": ("u c r s h b", "u c r s h b"),
    "torch.addmm(v,a,D,beta=.5,alpha=2)": ("u c r s", "u c r s"),
    "torch.addmm(D,a,D,beta=0)": ("u c r s", "u c r s"),
    "F.linear(a,D,v)": ("u c r s", "u c r s"),
    "torch.vstack([a,a])": ("u c h", ""),
    "torch.hstack([a,a])": ("u c h", ""),
    "a[1]": ("u c r s h b", "h"),
    "torch.sparse.sampled_addmm(a,D.expand(2,3,3),D.expand(2,3,3),beta=2,alpha=3)": ("r b", ""),
    "a.to_sparse_csc().t()@D": ("u c r s", "u c r s"),
    "a.conj()@D": ("u c r s", "u c r s"),
    "a+b": ("uu uc cc Du Dc rr rD Dr sD Ds hh Dh", "uu uc cc Du Dc rr rD Dr sD Ds hh Dh"),
    "a-b": ("uu uc cc Du Dc hh Dh", "uu uc cc Du Dc hh Dh"),
    "a*b": ("cc uD cD Du Dc rr rD Dr hh hD Dh", "cc uD cD Du Dc rr hh hD Dh"),
    "a@b": ("uu uc cc uD cD Du Dc rD Dr sD Ds", "uu uc cc uD cD Du Dc rD Dr sD Ds"),
    "torch.sparse.mm(a,b)": ("uu uc cc uD cD Du Dc rD Dr sD Ds", "uu uc cc uD cD Du Dc rD"),
    "a.add_(b)": ("uu uc cc Du Dc rr Dr Ds hh Dh", ""),
    "a.sub_(b,alpha=2)": ("uu uc cc Du Dc hh Dh", ""),
    "a.mul_(b)": ("cc uD cD Du Dc rr rD hh hD Dh", ""),
    "a.copy_(b)": ("uu uc cc rr ss hh", ""),
    "torch.cat([a,b])": ("uu uc cc hh", ""),
    "torch.stack([a,b])": ("uu uc cc hh", "uu uc cc hh"),
    "a.sparse_mask(b)": ("uu uc cc Du Dc Dr Ds cr hh Dh", "uu uc cc Du Dc hh Dh"),
    "(a+b)@D": ("uu uc cc Du Dc rr rD Dr sD Ds Dh", "uu uc cc Du Dc rr rD Dr sD Ds Dh"),
    "(a*b)@D": ("uu uc cc uD cD Du Dc rr rD Dr rs", "uu uc cc uD cD Du Dc rr"),
    "(a@b)@D": ("uu uc cc uD cD Du Dc rr rD Dr ss sD Ds rs", "uu uc cc uD cD Du Dc rr rD Dr ss sD Ds rs"),
    "torch.add(a,b,alpha=3)": ("uu uc cc Du Dc rr Dr Ds hh Dh", "uu uc cc Du Dc rr Dr Ds hh Dh"),
}


@pytest.mark.parametrize("expression", CASES)
def test_results_and_gradients(expression):
    for function, listed in zip((evaluate, differentiate), CASES[expression]):
        for kinds in listed.split():
            agree(lambda torch, function=function, kinds=kinds: function(torch, expression, kinds))


@pytest.mark.thorough
@pytest.mark.parametrize("expression", [item for item, listed in CASES.items() if listed[1]])
def test_compiled_on_each_device(expression, device):
    kinds = CASES[expression][1].split()[0]
    with using_executor("compile"):
        agree_on(device, lambda torch, place: [function(torch, expression, kinds, place)
                                               for function in (evaluate, differentiate)])


@pytest.mark.parametrize("expression, kinds", [
    ("a @ D", "u"), ("D @ a", "c"), ("torch.sparse.mm(a, D)", "c"), ("a * D", "c"), ("a * b", "cc"), ("a * 1j", "c"),
    ("a / v[0]", "c"), ("torch.add(a, b, alpha=2j)", "cc"), ("a @ b", "cc"),
    ("torch.sparse.sampled_addmm(a, D, D)", "r")])
def test_complex_gradients(expression, kinds):
    agree(lambda torch: differentiate(torch, expression, kinds, dtype="complex64"))


@pytest.mark.parametrize("expression, kinds", [
    ("a @ D", "c"), ("torch.sparse.mm(a, D)", "u"), ("torch.sparse.mm(a, D)", "r"), ("D + a", "c"), ("a.sum()", "c"),
    ("a.to_dense()", "r"), ("a.values()", "r"), ("(a * 2).t()", "c"), ("torch.sparse.sum(a)", "u")])
def test_a_leafs_gradient_has_pytorchs_layout(expression, kinds):
    def program(torch):
        names = scope(torch, kinds)
        leaf = names["a"].requires_grad_()
        for _ in range(2):
            eval(expression, names).to_dense().square().sum().backward()  # pylint: disable=eval-used
        return leaf.grad.layout, leaf.grad

    agree(program)


@pytest.mark.parametrize("expression", [
    "a.sin().to_dense()", "a.sqrt().sum()", "a.sum(1).to_dense()", "a.index_select(0, i).to_dense()", "a[0].to_dense()",
    "torch.cat([a, a * 2], 1) @ D.repeat(2, 1)", "a.narrow_copy(0, 1, 2).to_dense()", "(a * D) @ D", "a.norm()",
    "(a @ a.t()).to_dense()", "(a.to_sparse_csc() * 2 + a.to_sparse_csc()).to_dense()", "a.clone().mul_(D).to_dense()",
    "torch.sparse.softmax(a, 1) @ D", "torch.sparse.sampled_addmm(a.to_sparse_csr(), D, D).values()",
    "torch.smm(a, D).to_dense()", "D.clone().add_(a, alpha=2)", "a.clone().zero_().to_dense()"])
def test_first_and_second_derivatives_match_finite_differences(expression):
    """PyTorch lacks most of these."""
    indices = make(torchshim, "u")._indices()

    def function(values, dense):
        names = {"torch": torchshim, "a": torchshim.sparse_coo_tensor(indices, values, (3, 3)), "D": dense,
                 "i": torchshim.tensor([2, 0, 2])}
        return eval(expression, names)  # pylint: disable=eval-used

    torchshim.manual_seed(0)
    inputs = [(torchshim.rand(shape, dtype=torchshim.float64) + 0.5).requires_grad_() for shape in ((5,), (3, 3))]
    assert torchshim.autograd.gradcheck(function, inputs, fast_mode=True)
    assert torchshim.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("expression, listed", [
    ("a * b", "uu uc rs ss cr sD"), ("a @ b", "rr ss rs"), ("a - b", "rr ss cD rD"), ("a / 2", "r s b"),
    ("torch.add(a, b, alpha=3)", "rD sD"), ("a.sum(0)", "r s b"), ("a.T", "r s"), ("a @ D.expand(2, 3, 3)", "b"),
    ("torch.addmm(D, D, a)", "c"), ("a.square()", "r"), ("a[:, 1]", "b"), ("torch.spmm(a, D)", "c"),
    ("torch.dsmm(a, D)", "c"), ("a.mH", "c"), ("a.clone().transpose_(0, 1)", "u")])
def test_a_result_equals_the_dense_one(expression, listed):
    """PyTorch has no such result, or stores other entries. Its add(CSR, dense) scales the wrong operand."""
    for kinds in listed.split():
        names = scope(torchshim, kinds)
        dense = {key: item.to_dense() if torchshim.is_tensor(item) else item for key, item in names.items()}
        actual, expected = (eval(expression, side) for side in (names, dense))  # pylint: disable=eval-used
        assert to_numpy(actual) == pytest.approx(to_numpy(expected), abs=1e-6)


@pytest.mark.parametrize("expression, kinds", [
    ("a.values()", "u"), ("a.indices()", "u"), ("a.indices()", "r"), ("a.crow_indices()", "s"), ("D.coalesce()", ""),
    ("a + 1", "c"), ("a ** 0", "c"), ("a / D", "c"), ("D / a", "c"), ("a + b", "cr"), ("a.numpy()", "c"),
    ("a.tolist()", "c"), ("a.data_ptr()", "c"), ("a.nbytes", "c"), ("a @ D[:2]", "c"), ("a @ D.double()", "c"),
    ("a.copy_(D)", "c"), ("D.copy_(a)", "c"), ("a[3]", "c"), ("a[1:]", "c"), ("D[a]", "c"), ("a.add_(D)", "c"),
    ("torch.cat([a, D])", "c"), ("a.requires_grad_().mul_(2)", "c"), ("a @ D", "h"), ("a.long().div_(2)", "c"),
    ("D.to_sparse(3)", ""), ("v.to_sparse_csr()", ""), ("torch.stack([D, D * 0]).to_sparse_csr()", ""),
    ("a.index_select(0, i + 1)", "c"), ("torch.sparse.mm(a, D, 'amax')", "c"), ("a.sparse_resize_((2, 3), 2, 0)", "c")])
def test_errors_match(expression, kinds):
    fail_alike(lambda torch: evaluate(torch, expression, kinds))


@pytest.mark.parametrize("expression", [
    "a.cos()", "a.view(9)", "a.reshape(9)", "a.expand(2, 3, 3)", "a.real", "a == a", "a.mean()", "F.softmax(a, 1)",
    "torch.where(D > 0, a, D)", "torch.einsum('ij,jk', a, D)", "torch.linalg.inv(a)", "F.embedding(i, a)",
    "D.__setitem__(..., a)", "a.untyped_storage()", "torch.Tensor(a).exp()", "torch.nn.Conv1d(3, 1, 1)(a)"])
def test_an_op_without_a_sparse_form_raises(expression):
    for kinds in "cr":
        with pytest.raises(NotImplementedError, match="has no form for torch.sparse_c"):
            evaluate(torchshim, expression, kinds)


def test_out_takes_the_results_layout():
    def program(torch):
        sparse, dense = make(torch, "c"), torch.zeros(3, 3)
        out = torch.zeros_like(sparse)
        return (torch.add(sparse, sparse, out=out) is out, out, torch.mm(sparse, torch.ones(3, 3), out=dense) is dense,
                dense)

    agree(program)
    with pytest.raises(RuntimeError, match="out"):
        torchshim.add(torchshim.ones(3, 3), 1, out=make(torchshim, "c"))


@pytest.mark.usefixtures("executor")
def test_a_nan_reaches_the_extreme_of_its_row():
    def program(torch):
        dense = torch.tensor([[1, float("inf")], [2.0, 2], [float("nan"), -3]])
        return [torch.sparse.mm(make(torch, "r"), dense, reduce) for reduce in ("amax", "amin")]

    agree(program)


def test_autocast_lowers_a_product():
    def program(torch):
        with torch.autocast("cpu"):
            return make(torch, "c") @ torch.nn.Linear(3, 3)(torch.ones(3, 3))

    agree(program)


def test_a_sparse_matrix_multiplies_under_vmap_and_checkpointing():
    sparse, batch = make(torchshim, "r"), torchshim.randn(4, 3, 2)

    def gradients(matrix):
        leaf = batch[0].clone().requires_grad_()
        torchshim.utils.checkpoint.checkpoint(lambda left, right: (left @ right.sin()).exp(), matrix, leaf,
                                              use_reentrant=False).sum().backward()
        return [leaf.grad, torchshim.vmap(torchshim.func.grad(lambda item: (matrix @ item).exp().sum()))(batch),
                torchshim.func.jacrev(lambda item: matrix @ item)(batch[0]),
                torchshim.func.jvp(lambda item: matrix @ item, (batch[0],), (batch[1],))[1]]

    torchshim.testing.assert_close(gradients(sparse), gradients(sparse.to_dense()))


@pytest.mark.parametrize("expression", ["a @ D", "D @ a", "a * D", "D + a", "D.to_sparse()", "D.sparse_mask(a)",
                                        "torch.sparse_coo_tensor(i[None], D)", "F.embedding(i, D, sparse=True)"])
def test_a_tangent_is_never_dropped(expression):
    names = scope(torchshim, "c")
    with torchshim.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        names["D"] = torchshim.autograd.forward_ad.make_dual(names["D"], torchshim.ones(3, 3))
        eval(expression, names)  # pylint: disable=eval-used


def test_assert_close_compares_entries():
    torchshim.testing.assert_close(make(torchshim, "u"), make(torchshim, "c"))
    torchshim.testing.assert_close(make(torchshim, "r"), make(torchshim, "c"), check_layout=False)
    for other, report in ((make(torchshim, "c") * 2, "not close"), (make(torchshim, "c").t(), "different elements")):
        with pytest.raises(AssertionError, match=report):
            torchshim.testing.assert_close(make(torchshim, "c"), other)
