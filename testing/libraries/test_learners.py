"""Libraries with a training loop of their own give PyTorch's numbers."""

import pytest

thorough = pytest.mark.thorough
REPLAY = {"learning_starts": 48, "batch_size": 8, "buffer_size": 100}


@pytest.mark.parametrize("algorithm, environment, options", [
    ("PPO", "CartPole-v1", {"n_steps": 32, "batch_size": 16, "n_epochs": 2}),
    pytest.param("A2C", "Pendulum-v1", {}, marks=thorough), pytest.param("DQN", "CartPole-v1", REPLAY, marks=thorough),
    pytest.param("SAC", "Pendulum-v1", REPLAY, marks=thorough),
    pytest.param("TD3", "Pendulum-v1", REPLAY, marks=thorough)])
def test_stable_baselines(sides, tmp_path, algorithm, environment, options):
    sides.agree("learners.reinforce", str(tmp_path), algorithm, environment, **options)


def test_skorch_in_a_grid_search(sides):
    sides.agree("learners.scikit_learn")


@pytest.mark.parametrize("mode", ["hooks", pytest.param("functorch", marks=thorough),
                                  pytest.param("ghost", marks=thorough)])
def test_opacus(sides, mode):
    _, epsilon = sides.agree("learners.private", grad_sample_mode=mode)
    assert epsilon > 0


@pytest.mark.parametrize("function, method", [("odeint", "rk4"), ("odeint_adjoint", "dopri5"),
                                              pytest.param("odeint", "dopri5", marks=thorough),
                                              pytest.param("odeint", "implicit_adams", marks=thorough)])
def test_torchdiffeq(sides, function, method):
    sides.agree("learners.integrate", function, method)
