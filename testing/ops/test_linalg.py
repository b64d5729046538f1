"""Linear algebra where the operator database does not reach: failures, degenerate matrices and second derivatives."""

import numpy as np
import pytest

import torchshim
from testing.oracle import agree, agree_with_gradients, fail_alike
from torchshim._engine.backends.xla import clients
from torchshim._engine.runtime.policy import using_executor


def definite(torch, a):
    """A positive-definite matrix."""
    return a @ a.mH + torch.eye(a.shape[-1])


def singular(torch):
    """A batch whose second matrix is exactly singular and not positive definite."""
    return torch.tensor([[[2.0, 1.0], [1.0, 2.0]], [[1.0, 2.0], [2.0, 4.0]]])


SMOOTH = {
    "cholesky": lambda torch, a: torch.linalg.cholesky(definite(torch, a)),
    "cholesky_solve": lambda torch, a: a.cholesky_solve(torch.linalg.cholesky(definite(torch, a))),
    "det": lambda torch, a: a.det(), "slogdet": lambda torch, a: a.slogdet()[1], "inv": lambda torch, a: a.inverse(),
    "solve": lambda torch, a: torch.linalg.solve(a, a[0, 0]), "pinv": lambda torch, a: torch.linalg.pinv(a[..., :2]),
    "lu": lambda torch, a: torch.linalg.lu(a).U, "qr": lambda torch, a: torch.linalg.qr(a).R.abs(),
    "svd": lambda torch, a: torch.linalg.svd(a[..., :2], False).U.abs(),
    "eigh": lambda torch, a: torch.linalg.eigh(definite(torch, a)).eigenvectors.abs(),
    "eig": lambda torch, a: torch.linalg.eig(a).eigenvectors.abs().sum(-1),
    "matrix_exp": lambda torch, a: a.matrix_exp(), "norm": lambda torch, a: a.norm(3, -1) + a.norm(dim=-1),
    "orgqr": lambda torch, a: a.orgqr(a[:, 0]), "fft": lambda torch, a: torch.fft.hfft2(a),
}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("name", SMOOTH)
def test_second_derivatives_agree_without_xla(name, dtype, monkeypatch):
    def gradient(torch, a):
        result = SMOOTH[name](torch, a)
        return torch.autograd.grad((result * result.conj()).real.sum(), a, create_graph=True)

    monkeypatch.setattr(clients, "require_xla", pytest.fail)  # every primitive must have a NumPy rule
    with using_executor("interpret"):
        agree_with_gradients(gradient, (2, 3, 3), dtype=dtype)


@pytest.mark.parametrize("call", [
    lambda torch, a: torch.linalg.inv(a), lambda torch, a: torch.linalg.solve(a, a),
    lambda torch, a: torch.linalg.cholesky(a), lambda torch, a: torch.linalg.matrix_power(a, -2),
    lambda torch, a: torch.linalg.cholesky_ex(a, check_errors=True).L, lambda torch, a: (a * 0).cholesky_inverse(),
    lambda torch, a: torch.linalg.svd(a * float("nan")).S,
])
def test_unsuitable_matrices_raise_linalg_error(call, executor):  # pylint: disable=unused-argument
    def program(torch):
        with pytest.raises(torch.linalg.LinAlgError):
            call(torch, singular(torch)).tolist()
        return singular(torch)[0].inverse()

    agree(program)


def test_ex_forms_report_the_failing_place(executor):  # pylint: disable=unused-argument
    def program(torch):
        a, linalg = singular(torch), torch.linalg
        minors = torch.tensor([[1.0, 2, 3], [1, -2, 3], [-1, 2, 3], [1, 2, float("nan")]]).diag_embed()
        return (linalg.inv_ex(a).info, linalg.solve_ex(a, a).info, linalg.lu_factor_ex(a), linalg.cholesky_ex(a).info,
                linalg.cholesky_ex(minors).info, linalg.ldl_factor_ex(a).info, a.slogdet(), linalg.cond(a, 1))

    agree(program)


def test_values_have_gradients_where_they_repeat(executor):  # pylint: disable=unused-argument
    def program(torch):
        a = torch.eye(3, requires_grad=True)
        total = torch.linalg.svd(a).S.sum() + torch.linalg.eigh(a)[0].sum() + torch.linalg.eig(a)[0].real.sum()
        (total + torch.linalg.pinv(a).sum() + torch.nuclear_norm(a)).backward()
        return a.grad

    agree(program)


def logarithm(values, vectors):
    """That of a matrix, from its eigenpairs."""
    return (vectors * values.log()[..., None, :] @ vectors.inverse()).real


def root(left, values, right):
    """A matrix with the square roots of its singular values."""
    return left * values.sqrt()[..., None, :] @ right


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("function", [
    lambda L, a: logarithm(*L.eigh(a)), lambda L, a: logarithm(*L.eig(a)), lambda L, a: root(*L.svd(a)),
    lambda L, a: root(a.svd().U, a.svd().S, a.svd().V.mT),
])
def test_vectors_have_no_finite_gradient_where_values_repeat(function):
    def program(torch):
        a = torch.stack([torch.eye(3), definite(torch, torch.randn(3, 3))]).requires_grad_()
        function(torch.linalg, a).backward(torch.randn(2, 3, 3))
        return a.grad.isfinite().flatten(1).any(1), a.grad[1]

    agree(program)


def test_the_nearest_rotation_has_a_gradient_where_only_rounding_makes_values_equal():
    def gradient(dtype):
        a = torchshim.tensor([[1, 1e-8], [0, 1]], dtype=dtype, requires_grad=True)
        left, _, right = torchshim.linalg.svd(a)
        (left @ right)[0, 1].backward()
        return a.grad.tolist()

    np.testing.assert_allclose(gradient(torchshim.float32), gradient(torchshim.float64), atol=1e-5)


def test_determinant_of_a_singular_matrix_has_the_cofactors_as_gradient(executor):  # pylint: disable=unused-argument
    a = singular(torchshim).requires_grad_()
    a.det().sum().backward()
    np.testing.assert_allclose(a.grad.tolist(), [[[2, -1], [-1, 2]], [[4, -2], [-2, 1]]], rtol=1e-5)


@pytest.mark.parametrize("p", [0.5, 1, 2, 3, float("inf")])
def test_norms_and_distances_have_zero_gradient_at_zero(p):
    agree_with_gradients(lambda torch, a: ((a * 0).norm(p), torch.dist(a, a, p), torch.cdist(a, a, p),
                                           torch.pdist(a.repeat(2, 1), p), torch.frobenius_norm(a * 0, [1])), (3, 4))


@pytest.mark.parametrize("equation, shapes", [
    ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]), ("i...->i", [(2, 3, 4)]), ("iij,j->ji", [(3, 3, 2), (1,)]),
    ("Ba, aC", [(2, 3), (3, 4)]), ("ij,jk,kl->", [(2, 3), (3, 0), (0, 2)]), (",i->i", [(), (3,)]),
    ("bn,anm,bm->ba", [(2, 5), (3, 5, 4), (2, 4)]),
])
def test_einsum_agrees(equation, shapes):
    agree_with_gradients(lambda torch, *operands: torch.einsum(equation, *operands), *shapes)


@pytest.mark.parametrize("call", [
    lambda torch, a: torch.einsum(a, [0, ...], a, [30, ...], [30, 0]),
    lambda torch, a: torch.einsum("ij->i", (a * 9).int()),
    lambda torch, a: torch.einsum("ij,ik->ijk", a, a.double()),
    lambda torch, a: torch.tensordot(a, a[:1], torch.tensor([[0], [0]])),
    lambda torch, a: torch.chain_matmul(a, a[:, :1], a[:1], a),
    lambda torch, a: torch.addmm(a * float("nan"), a, a, beta=0),
    lambda torch, a: torch.addmv_(a[0].clone(), a, a[1], alpha=2),
    lambda torch, a: a.long() @ a.long(),
    lambda torch, a: (a * 30).double().matrix_exp(),
    lambda torch, a: (torch.nuclear_norm(a, True), torch.nuclear_norm(a[None], (1, 2)), a.norm(), a.norm("nuc")),
    lambda torch, a: torch.linalg.solve_triangular(a, torch.randn(9, 2, 3, 1), upper=True),
    lambda torch, a: torch.linalg.solve_triangular(torch.randn(9, 3, 3), a, upper=False, left=False),
    lambda torch, a: torch.linalg.solve_triangular(torch.randn(2, 1, 3, 3), torch.randn(4, 1, 5, 3, 2), upper=True),
    lambda torch, a: torch.linalg.lstsq(a[:, :1].expand(3, 2), a, driver="gelsd")[:3],
    lambda torch, a: torch.linalg.lstsq(torch.randn(5, 3), torch.randn(5), driver="gelsd"),
    lambda torch, a: (torch.linalg.matrix_rank(a, 0.8), torch.linalg.pinv(a, atol=torch.tensor(0.8))),
    lambda torch, a: (torch.fft.fftfreq(5, 0.1), torch.fft.fftfreq(4), torch.fft.rfftfreq(5, dtype=torch.float64)),
    lambda torch, a: torch.fft.ihfftn(torch.randn(2, 3, 2, 3, 4), norm="forward"),
    lambda torch, a: torch.fft.fftn(torch.randn(2, 3, 2, 3, 4), norm="ortho"),
    lambda torch, a: torch.svd_lowrank(torch.randn(9, 3) @ torch.randn(3, 7), 3)[1],
    lambda torch, a: torch.svd_lowrank(torch.randn(5, 9), 2, M=a[0, 0])[1],
    lambda torch, a: torch.pca_lowrank(torch.randn(9, 3))[2].abs(),
])
def test_less_common_forms_agree(call):
    agree(lambda torch: call(torch, torch.randn(3, 3)))


@pytest.mark.parametrize("options", [
    {}, {"normalized": True, "onesided": False}, {"win_length": 5, "hop_length": 3}, {"center": False},
])
def test_spectrograms_agree_both_ways(options):
    def round_trip(torch, signal, window):
        window = window[:options.get("win_length", 8)].abs() + 0.5
        spectrum = torch.stft(signal, 8, window=window, return_complex=True, **options)
        length = 20 if "win_length" in options else 40  # cut, or padded
        return spectrum, spectrum.istft(8, window=window, **options), torch.istft(spectrum, 8, length=length, **options)

    agree_with_gradients(round_trip, (2, 30), (8,))


@pytest.mark.parametrize("options", [
    {"pad_mode": "constant"}, {"pad_mode": "replicate"}, {"pad_mode": "circular"},
    {"center": False, "win_length": 4, "align_to_window": True},
    {"center": False, "win_length": 5, "align_to_window": True},
])
def test_stft_pads_as_pytorch_does(options):
    agree(lambda torch: torch.randn(30).stft(8, return_complex=False, **options))


@pytest.mark.parametrize("call", [
    lambda torch, a: a @ a, lambda torch, a: a @ a.T.double(), lambda torch, a: a @ 2,
    lambda torch, a: a.bool() @ a.T.bool(),
    lambda torch, a: torch.bmm(a[None], a.T.expand(2, 3, 2)), lambda torch, a: torch.addmm(a, a, a.T),
    lambda torch, a: a.inverse(), lambda torch, a: a[:, :2].long().det(), lambda torch, a: a[:, :2].half().inverse(),
    lambda torch, a: a.long().norm(), lambda torch, a: torch.linalg.qr(a, "full"),
    lambda torch, a: torch.linalg.lu_factor(singular(torch)),
    lambda torch, a: torch.linalg.lu_factor(a, pivot=False),
    lambda torch, a: a.lu_solve(a[:, :2], torch.tensor([1, 3], dtype=torch.int32)),
    lambda torch, a: torch.fft.fft(a, norm="unit"), lambda torch, a: torch.fft.rfft(a * 1j),
    lambda torch, a: torch.fft.fft(a, -1), lambda torch, a: torch.stft(a, 2, 1),
    lambda torch, a: torch.istft(a * 1j, 2, 1, window=torch.zeros(2)),
])
def test_bad_input_fails_alike(call):
    fail_alike(lambda torch: call(torch, torch.randn(2, 3)))


@pytest.mark.parametrize("name", ["eig", "eigvals", "eigh", "eigvalsh"])
def test_eigenvalues_of_an_infinite_matrix_are_refused(name, executor):  # pylint: disable=unused-argument
    with pytest.raises(RuntimeError, match="finite|infs"):  # PyTorch is not asked: its eigvals crashes on this
        getattr(torchshim.linalg, name)(singular(torchshim) / 0)[0].tolist()


REFUSE_SINGULAR = {
    "cholesky": lambda L, a: L.cholesky(a), "cholesky_ex": lambda L, a: L.cholesky_ex(a, check_errors=True),
    "cholesky_inverse": lambda L, a: (a * 0).cholesky_inverse(), "inv": lambda L, a: L.inv(a),
    "inverse": lambda L, a: a.inverse(), "inv_ex": lambda L, a: L.inv_ex(a, check_errors=True),
    "solve": lambda L, a: L.solve(a, a), "solve_ex": lambda L, a: L.solve_ex(a, a, check_errors=True),
    "lu_factor": lambda L, a: L.lu_factor(a), "lu_factor_ex": lambda L, a: L.lu_factor_ex(a, check_errors=True),
    "tensorinv": lambda L, a: L.tensorinv(a[1], 1), "tensorsolve": lambda L, a: L.tensorsolve(a[1], a[0, 0]),
    "matrix_power": lambda L, a: a.matrix_power(-2), "lstsq": lambda L, a: L.lstsq(a.triu(1), a, driver="gels"),
}
REFUSE_NAN = {
    "svd": lambda L, a: L.svd(a), "older svd": lambda L, a: a.svd(), "svdvals": lambda L, a: L.svdvals(a),
    "pinv": lambda L, a: L.pinv(a), "matrix_rank": lambda L, a: L.matrix_rank(a), "cond": lambda L, a: L.cond(a),
    "matrix_norm": lambda L, a: L.matrix_norm(a, 2), "norm": lambda L, a: L.norm(a[0], ord="nuc"),
    "older norm": lambda L, a: a[0].norm("nuc"), "eig": lambda L, a: L.eig(a),
}


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("name", [*REFUSE_SINGULAR, *REFUSE_NAN])
def test_a_matrix_that_is_not_computed_yet_is_refused_at_the_call(name):
    def program(torch):
        matrix = singular(torch).requires_grad_() * (np.nan if name in REFUSE_NAN else 4)
        with pytest.raises(RuntimeError) as caught:
            {**REFUSE_SINGULAR, **REFUSE_NAN}[name](torch.linalg, matrix)
        return matrix, caught.type is torch.linalg.LinAlgError

    agree(program)


def test_cholesky_is_retried_with_jitter_in_every_round_of_a_hot_loop():
    def program(torch):
        x, scale, tries = torch.randn(256, 64), torch.ones((), requires_grad=True), []
        for _ in range(14):
            gram = scale * x @ x.T - 0.5 * torch.eye(256)
            for attempt in range(3):
                try:
                    torch.linalg.cholesky(gram + attempt * torch.eye(256)).diagonal().log().sum().backward()
                except torch.linalg.LinAlgError:
                    continue
                tries.append(attempt)
                break
        return tries, scale.grad

    agree(program, (1e-3, 0))  # the matrix has a condition number of 1,000


def test_functions_that_refuse_nothing_do_not_wait():
    matrix = singular(torchshim).requires_grad_() * 2
    results = [torchshim.linalg.inv_ex(matrix)[0], torchshim.linalg.norm(matrix), matrix.matrix_power(2),
               *torchshim.linalg.lu(matrix)]
    assert all(result._storage.value.graph is not None for result in results)


def test_a_long_chain_of_products_is_ordered_without_trying_every_order():
    sizes = np.random.default_rng(0).integers(2, 9, 41).tolist()
    agree(lambda torch: torch.linalg.multi_dot([torch.rand(rows, columns) / rows
                                                for rows, columns in zip(sizes, sizes[1:])]).log())


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_cholesky_ex_keeps_the_columns_before_the_failing_minor(upper, dtype):
    def program(torch):
        roots = torch.randn(5, 4, 4, dtype=getattr(torch, dtype))
        return torch.linalg.cholesky_ex(roots @ roots.mH + (1 - 30 * torch.eye(5, 4)).diag_embed(), upper=upper)

    agree(program)
