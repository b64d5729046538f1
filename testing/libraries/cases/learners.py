"""Libraries that run a training loop of their own: stable-baselines3, skorch, opacus and torchdiffeq."""

import importlib

import numpy as np
import torch
from torch import nn


def reinforce(folder, algorithm, environment, **options):
    """Learn for a few steps, save, and act with the loaded policy."""
    kind = getattr(importlib.import_module("stable_baselines3"), algorithm)
    model = kind("MlpPolicy", environment, seed=0, device="cpu", policy_kwargs={"net_arch": [8]}, **options).learn(64)
    model.save(path := f"{folder}/{torch.__version__}.zip")
    observations = np.random.default_rng(0).normal(size=(5, *model.observation_space.shape))
    return model.policy.state_dict(), kind.load(path).predict(observations, deterministic=True)[0]


def classifier():
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3))


def scikit_learn():
    skorch, selection = map(importlib.import_module, ("skorch", "sklearn.model_selection"))
    inputs = torch.randn(48, 4).numpy()
    labels = inputs[:, :3].argmax(1)
    net = skorch.NeuralNetClassifier(classifier, criterion=nn.CrossEntropyLoss, max_epochs=3, lr=0.3, batch_size=16,
                                     iterator_train__shuffle=True, verbose=0).fit(inputs, labels)
    search = selection.GridSearchCV(net, {"lr": [0.01, 0.5]}, cv=2).fit(inputs, labels)
    return (net.history[:, ("train_loss", "valid_loss", "valid_acc")], net.predict_proba(inputs),
            search.cv_results_["mean_test_score"])


def private(**options):
    """DP-SGD, with Poisson sampling and noise."""
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.GroupNorm(1, 2), nn.Tanh(), nn.Flatten(), nn.Linear(8, 3))
    data = torch.utils.data.TensorDataset(torch.randn(32, 1, 4, 4), torch.randint(3, (32,)))
    engine, criterion = importlib.import_module("opacus").PrivacyEngine(accountant="rdp"), nn.CrossEntropyLoss()
    model, optimizer, *others, loader = engine.make_private(
        module=model, optimizer=torch.optim.SGD(model.parameters(), 0.1), criterion=criterion,
        data_loader=torch.utils.data.DataLoader(data, 8), noise_multiplier=1.1, max_grad_norm=1.0, **options)
    for inputs, labels in loader:
        optimizer.zero_grad()
        (others or [criterion])[0](model(inputs), labels).backward()
        optimizer.step()
    return model.state_dict(), float(engine.get_epsilon(1e-5))


class Field(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2)).double()

    def forward(self, time, state):
        return self.layers(state) * time.cos()


def integrate(function, method):
    field, start = Field(), torch.randn(3, 2, dtype=torch.float64, requires_grad=True)
    path = getattr(importlib.import_module("torchdiffeq"), function)(
        field, start, torch.linspace(0, 1, 4, dtype=torch.float64), method=method, rtol=1e-5, atol=1e-7)
    path.square().sum().backward()
    return path, start.grad, [item.grad for item in field.parameters()]
