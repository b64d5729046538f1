"""Names that PyTorch's operator database does not call: in-place functions, and the classes of results."""

import pytest

from testing.oracle import agree

UNARY = """abs_ acos_ acosh_ arccos_ arccosh_ arcsin_ arcsinh_ arctan_ arctanh_ asin_ asinh_ atan_ atanh_ ceil_
    conj_physical_ cos_ cosh_ deg2rad_ erf_ erfc_ exp2_ exp_ expm1_ fix_ floor_ frac_ i0_ log10_ log1p_ log2_ log_
    logit_ nan_to_num_ neg_ negative_ rad2deg_ reciprocal_ round_ rsqrt_ sigmoid_ sin_ sinc_ sinh_ sqrt_ square_ tan_
    tanh_ trunc_""".split()
OTHERS = {"clamp_": (0, 1), "clip_": (None, 1), "clamp_max_": (1,), "clamp_min_": (0,), "fill_": (7,), "xlogy_": (3,)}


def test_in_place_functions():
    def program(torch):
        found = {}
        for name, arguments in {**dict.fromkeys(UNARY, ()), **OTHERS}.items():
            found[name] = torch.tensor([-2.6, -0.4, 0.3, 1.7, float("nan")])
            assert getattr(torch, name)(found[name], *arguments) is found[name]
        whole, real = torch.tensor([[12, 7], [4, 9]]), torch.tensor([1.5, -2.0])
        torch.gcd_(whole[0], torch.tensor([18, 14]))
        torch.lcm_(whole[1], torch.tensor([6, 6]))
        torch.index_put_(torch.ldexp_(real, torch.tensor([1, 3])), (torch.tensor([0]),), torch.tensor([0.25]), True)
        return found, whole, real

    agree(program)


RESULTS = {"aminmax": (), "cummax": (0,), "cummin": (0,), "frexp": (), "geqrf": (), "histogram": (2,),
           "histogramdd": (2,), "kthvalue": (1,), "median": (0,), "min": (0,), "mode": (), "nanmedian": (0,),
           "slogdet": (), "sort": (), "svd": (), "topk": (1,), **dict.fromkeys("""linalg_cholesky_ex linalg_eig
           linalg_eigh linalg_inv_ex linalg_ldl_factor linalg_ldl_factor_ex linalg_lu linalg_lu_factor
           linalg_lu_factor_ex linalg_qr linalg_slogdet linalg_svd""".split(), ())}


@pytest.mark.parametrize("name", RESULTS)
def test_the_class_of_a_result(name):
    def program(torch):
        function = getattr(torch.linalg, name[7:]) if name.startswith("linalg_") else getattr(torch, name)
        result, kind = function(torch.tensor([[2.0, 1], [1, 3]]), *RESULTS[name]), getattr(torch.return_types, name)
        return isinstance(result, kind), kind(list(result)), kind.n_fields, [
            (field, getattr(result, field) is item) for field, item in zip(kind.__match_args__, result, strict=True)]

    agree(program)
