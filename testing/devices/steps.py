"""Training steps of the benchmarks' models, on "cuda"."""

import re

import torchshim as torch
from testing.processes import ROOT

F = torch.nn.functional
MODELS = {"__name__": "models"}
# That file imports `torch`, which in this process is PyTorch.
_source = re.sub(r"(?m)^(import|from) torch\b", r"\1 torchshim", (ROOT / "benchmarks/models.py").read_text("utf-8"))
exec(f"import torchshim as torch\n{_source}", MODELS)  # pylint: disable=exec-used


def training(model, batch, scaled=True):
    """Steps with AdamW, clipping, a schedule, autocast and a scaler. Each gives its loss, unread."""
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 1000)
    scaler = torch.amp.GradScaler(growth_interval=4, init_scale=64.0, enabled=scaled)
    while True:
        inputs, targets = (item.to("cuda", non_blocking=True) for item in batch)
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.float16, enabled=scaled):
            loss = F.cross_entropy(model(inputs).flatten(0, -2), targets.flatten())
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        schedule.step()
        yield loss


def gpt(batch, length, **sizes):
    with torch.device("cuda"):
        model = MODELS["GPT"](context=length, **sizes)
    for block in model.blocks:
        block.mlp.append(torch.nn.Dropout(0.1))
    return model, [torch.randint(model.head.out_features, (batch, length)) for _ in range(2)]


def resnet50(batch, size):
    with torch.device("cuda"):
        return MODELS["resnet50"](), [torch.randn(batch, 3, size, size, device="cpu"),
                                      torch.randint(1000, (batch,), device="cpu")]
