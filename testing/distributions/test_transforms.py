"""Transforms, constraints and the tables between them, against PyTorch."""

import pytest

import torchshim
from testing.distributions.families import library
from testing.oracle import agree, agree_with_gradients

TRANSFORMS = {
    **{name: lambda torch, D, name=name: getattr(D, name)() for name in (
        "AbsTransform", "ExpTransform", "SigmoidTransform", "SoftplusTransform", "TanhTransform", "SoftmaxTransform",
        "StickBreakingTransform", "LowerCholeskyTransform", "PositiveDefiniteTransform", "CorrCholeskyTransform")},
    "identity": lambda torch, D: D.identity_transform,
    "affine": lambda torch, D: D.AffineTransform(1, -2.0, event_dim=1),
    "tensor affine": lambda torch, D: D.AffineTransform(torch.randn(3), torch.randn(3, 3), event_dim=2),
    "power": lambda torch, D: D.ComposeTransform([D.ExpTransform(), D.PowerTransform(torch.randn(3))]),
    "reshape": lambda torch, D: D.ReshapeTransform((3, 3), (9,)),
    "inverse": lambda torch, D: D.ComposeTransform([D.SigmoidTransform(), D.ExpTransform().inv]),
    "ranks": lambda torch, D: D.ComposeTransform([D.TanhTransform(), D.CorrCholeskyTransform(), D.ExpTransform()]),
    "independent": lambda torch, D: D.IndependentTransform(D.ExpTransform(), 2),
    "cat": lambda torch, D: D.CatTransform([D.ExpTransform(), D.TanhTransform()], -1, [1, 2]),
    "cat of events": lambda torch, D: D.CatTransform([D.AffineTransform(0, 2, 1), D.AffineTransform(1, 3, 1)], -1,
                                                     [1, 2]),
    "stack": lambda torch, D: D.StackTransform([D.ExpTransform(), D.SigmoidTransform()], 0),
    "cdf": lambda torch, D: D.CumulativeDistributionTransform(D.Normal(0, 2)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transform_agrees(name):
    def results(torch, x):
        transform = TRANSFORMS[name](torch, library(torch))
        y = transform(x)
        if not transform.bijective:
            return y, transform.inv(y)
        return y, transform.inv(y), transform.log_abs_det_jacobian(x, y), transform.inv.log_abs_det_jacobian(y, x)

    def traits(torch):
        transform = TRANSFORMS[name](torch, library(torch))
        x, shape = torch.randn(2, 3, 3), transform.forward_shape((2, 3, 3))
        return (repr(transform), transform.bijective, transform.domain.event_dim, transform.codomain.event_dim,
                tuple(shape), tuple(transform.inverse_shape(shape)), transform.codomain.check(transform(x)),
                transform == transform.inv.inv, transform == library(torch).ExpTransform())

    agree_with_gradients(results, (2, 3, 3), dtype="float64")
    agree(traits)


def test_a_broadcast_scale_counts_for_every_element():
    transform, x = library(torchshim).AffineTransform(0, torchshim.tensor([2.0]), 1), torchshim.ones(3)
    assert transform.log_abs_det_jacobian(x, transform(x)).exp().item() == pytest.approx(8)


def test_a_cache_inverts_a_saturated_result():
    def program(torch):
        transform, x = library(torch).TanhTransform().with_cache(), torch.tensor([30.0])
        squashed = library(torch).TransformedDistribution(library(torch).Normal(x, 1), transform)
        return transform.inv(transform(x)) is x, squashed.log_prob(squashed.rsample())

    agree(program)


def test_a_users_transform_works_in_a_distribution():
    def program(torch):
        D = library(torch)

        class Cube(D.Transform):
            """y = x ** 3."""

            domain = codomain = D.constraints.positive
            bijective, sign = True, 1

            def _call(self, x):
                return x ** 3

            def _inverse(self, y):
                return y ** (1 / 3)

            def log_abs_det_jacobian(self, x, y):
                """log(3 x ** 2)."""
                return (3 * y / x).log()

        cubed, value = D.TransformedDistribution(D.Exponential(2.0), Cube()), torch.rand(4)
        return cubed.log_prob(value), cubed.cdf(value), cubed.icdf(value)

    agree(program)


CONSTRAINTS = {
    **{name: lambda C, name=name: getattr(C, name) for name in (
        "boolean corr_cholesky lower_cholesky lower_triangular nonnegative nonnegative_integer one_hot positive "
        "positive_definite positive_integer positive_semidefinite real real_vector simplex square symmetric "
        "unit_interval").split()},
    "greater_than": lambda C: C.greater_than(0.5), "greater_than_eq": lambda C: C.greater_than_eq(1),
    "less_than": lambda C: C.less_than(1), "interval": lambda C: C.interval(-1, 1),
    "half_open_interval": lambda C: C.half_open_interval(0, 1), "integer_interval": lambda C: C.integer_interval(0, 1),
    "multinomial": lambda C: C.multinomial(2), "independent": lambda C: C.independent(C.positive, 2),
    "cat": lambda C: C.cat([C.positive, C.unit_interval], -1, [1, 1]),
    "stack": lambda C: C.stack([C.positive, C.unit_interval], -1),
    "mixture": lambda C: C.MixtureSameFamilyConstraint(C.positive),
}


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_constraint_and_its_transforms_agree(name):
    def program(torch):
        D = library(torch)
        constraint = CONSTRAINTS[name](D.constraints)
        symmetric = torch.tensor([[[1.0, 0.0], [0.0, 1.0]], [[1.0, 2.0], [2.0, 1.0]], [[0.5, 0.5], [0.5, 0.75]]])
        others = torch.tensor([[[1.0, 0.0], [0.6, 0.8]], [[2.0, 0.0], [-3.0, -1.0]]])
        checks = [constraint.check(item) for item in (*symmetric, *others, symmetric)]
        results = [repr(constraint), constraint.is_discrete, constraint.event_dim, checks]
        for table in (D.biject_to, D.transform_to):
            try:
                results.append(table(constraint)(torch.randn(3, 2, 2) if name != "corr_cholesky" else torch.randn(3)))
            except NotImplementedError:
                results.append(None)
        return results

    agree(program)


def test_dependent_constraints_know_only_their_traits():
    def program(torch):
        C = library(torch).constraints
        holder = type("Holder", (), {"support": C.dependent_property(is_discrete=True)(lambda self: C.boolean)})
        with pytest.raises(NotImplementedError):
            _ = C.dependent.event_dim
        return ([C.is_dependent(item) for item in (C.dependent, holder.support, holder().support)],
                holder.support.is_discrete, C.dependent(event_dim=2).event_dim, isinstance(C.real, C.Constraint))

    agree(program)
