"""Learning rate schedules give PyTorch's rates, momenta and state dicts."""

import copy
import warnings

import pytest

import torchshim
from testing.oracle import agree, fail_alike

EXACT = (1e-11, 1e-15)


class Decay:
    """A callable with attributes, which a state dict keeps."""

    def __init__(self):
        self.base = 0.9

    def __call__(self, step):
        return self.base ** step


SIMPLE = [
    ("LambdaLR", {"lr_lambda": [lambda step: 1 / (step + 1), Decay()]}),
    ("MultiplicativeLR", {"lr_lambda": lambda step: 0.9}),
    ("StepLR", {"step_size": 3, "gamma": 0.5}),
    ("MultiStepLR", {"milestones": [2, 5, 5, 9]}),
    ("ConstantLR", {}),
    ("LinearLR", {"start_factor": 0.2, "end_factor": 0.9, "total_iters": 8}),
    ("ExponentialLR", {"gamma": 0.8}),
    ("PolynomialLR", {"total_iters": 9, "power": 2.0}),
    ("CosineAnnealingLR", {"T_max": 4, "eta_min": 0.01}),
    ("CosineAnnealingWarmRestarts", {"T_0": 2, "T_mult": 2, "eta_min": 0.01}),
    ("CosineAnnealingWarmRestarts", {"T_0": 3}),
    ("CyclicLR", {"base_lr": 0.1, "max_lr": [1, 2], "step_size_up": 2, "step_size_down": 3, "mode": "triangular2"}),
    ("CyclicLR", {"base_lr": 0.1, "max_lr": 1, "step_size_up": 2, "mode": "exp_range", "gamma": 0.9}),
    ("CyclicLR", {"base_lr": 0.1, "max_lr": 1, "step_size_up": 3, "scale_fn": Decay(), "cycle_momentum": False}),
    ("OneCycleLR", {"max_lr": [1, 2], "total_steps": 15}),
    ("OneCycleLR", {"max_lr": 1, "epochs": 3, "steps_per_epoch": 5, "three_phase": True, "anneal_strategy": "linear"}),
]
each_simple = pytest.mark.parametrize("name, options", SIMPLE, ids=[name for name, _ in SIMPLE])


def two_groups(torch, kind="SGD", lr=0.5):
    """An optimizer that has made a step."""
    optimizer = getattr(torch.optim, kind)([{"params": [torch.ones(1)]}, {"params": [torch.ones(1)], "lr": 0.2}], lr=lr)
    optimizer.step()
    return optimizer


def history(scheduler, arguments):
    """The options of the groups at first and after each step, and the final state."""
    def now():
        return copy.deepcopy((scheduler.get_last_lr(), scheduler.optimizer.state_dict()["param_groups"]))

    return now(), [(scheduler.step(*items), now()) for items in arguments], scheduler.state_dict()


@each_simple
@pytest.mark.parametrize("kind", ["SGD", "Adam"])
def test_rates_and_state(name, options, kind):
    agree(lambda torch: history(getattr(torch.optim.lr_scheduler, name)(two_groups(torch, kind), **options), [()] * 14),
          EXACT)


@each_simple
def test_a_tensor_rate_is_changed_in_place(name, options):
    def program(torch):
        rate = torch.tensor(0.5)
        scheduler = getattr(torch.optim.lr_scheduler, name)(two_groups(torch, lr=rate), **options)
        return history(scheduler, [()] * 4)[:2], rate

    agree(program)


@each_simple
def test_jumping_to_an_epoch(name, options):
    def program(torch):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            scheduler = getattr(torch.optim.lr_scheduler, name)(two_groups(torch), **options)
            return history(scheduler, [(3,), (), (1,), (12,), (6.5,), ()])

    agree(program, EXACT)


@each_simple
@pytest.mark.parametrize("stop", [2, 4])
def test_resuming_by_state_dict_and_by_last_epoch(name, options, stop):
    def program(torch):
        kind = getattr(torch.optim.lr_scheduler, name)
        first = kind(two_groups(torch), **options)
        history(first, [()] * stop)
        loaded = kind(two_groups(torch), **options)
        loaded.optimizer.load_state_dict(first.optimizer.state_dict())
        loaded.load_state_dict(first.state_dict())
        return history(loaded, [()] * 5), history(kind(first.optimizer, last_epoch=stop, **options), [()] * 5)

    agree(program, EXACT)


@pytest.mark.parametrize("second", range(len(SIMPLE)))
def test_combined_schedules(second):
    def program(torch):
        schedules, results = torch.optim.lr_scheduler, []
        for chained in (True, False):
            optimizer = two_groups(torch)
            name, options = SIMPLE[second]
            parts = [schedules.LinearLR(optimizer, 0.1, total_iters=3), getattr(schedules, name)(optimizer, **options),
                     schedules.ExponentialLR(optimizer, 0.5)]
            combined = (schedules.ChainedScheduler(parts) if chained
                        else schedules.SequentialLR(optimizer, parts, [3, 8]))
            combined.load_state_dict(combined.state_dict())
            results.append(history(combined, [()] * 11))
        return results

    agree(program, EXACT)


@pytest.mark.parametrize("options", [
    {"patience": 1}, {"mode": "max", "patience": 0, "cooldown": 2, "min_lr": [0.02, 0.1], "factor": 0.3},
    {"threshold": 0.3, "threshold_mode": "abs", "patience": 1, "eps": 0.01},
    {"mode": "max", "threshold": 0.2, "patience": 2}])
def test_reduce_on_plateau(options):
    metrics = [(value,) for value in (3, 2, 2.1, 1.9, 2.2, 3.3, 3.2, 1, 1, 1, 1, float("nan"), 1)]
    agree(lambda torch: history(torch.optim.lr_scheduler.ReduceLROnPlateau(two_groups(torch), **options), metrics),
          EXACT)


@pytest.mark.parametrize("make", [
    lambda s, o: s.StepLR(o.param_groups, 2), lambda s, o: s.StepLR(o, 2, last_epoch=3),
    lambda s, o: s.LambdaLR(o, [abs]), lambda s, o: s.ConstantLR(o, 2), lambda s, o: s.LinearLR(o, 0),
    lambda s, o: s.OneCycleLR(o, 1), lambda s, o: s.OneCycleLR(o, 1, 5, anneal_strategy="x"),
    lambda s, o: history(s.OneCycleLR(o, 1, 5), [()] * 6), lambda s, o: s.CyclicLR(o, 0.1, 1, mode="x"),
    lambda s, o: s.CosineAnnealingWarmRestarts(o, 0), lambda s, o: s.ReduceLROnPlateau(o, factor=1),
    lambda s, o: s.SequentialLR(o, [s.ConstantLR(o)], [1]), lambda s, o: s.ChainedScheduler([s.ReduceLROnPlateau(o)]),
    lambda s, o: s.LRScheduler(o)])
def test_bad_arguments(make):
    fail_alike(lambda torch: make(torch.optim.lr_scheduler, two_groups(torch)))


def test_stepping_before_the_optimizer_warns():
    scheduler = torchshim.optim.lr_scheduler.StepLR(torchshim.optim.SGD([torchshim.ones(1)]), 1)
    with pytest.warns(UserWarning, match="before `optimizer.step"):
        scheduler.step()
