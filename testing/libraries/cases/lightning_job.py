"""Lightning's `Trainer` and Fabric. As a script it trains on two ranks: lightning_job.py FOLDER [OPTIONS AS JSON]."""

import json
import sys
from pathlib import Path

import lightning
import torch
import torchmetrics
from lightning.pytorch import callbacks, loggers, profilers
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

QUIET = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False, "log_every_n_steps": 1}


def loader(count, **options):
    inputs = torch.randn(count, 6, generator=torch.Generator().manual_seed(count))
    return DataLoader(TensorDataset(inputs, inputs[:, :3].argmax(1)), 4, **options)


class Classifier(lightning.LightningModule):
    # pylint: disable=arguments-differ

    def __init__(self, width=8):
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.Sequential(nn.Linear(6, width, bias=False), nn.BatchNorm1d(width), nn.Tanh(),
                                    nn.Linear(width, 3))
        self.accuracy = torchmetrics.Accuracy("multiclass", num_classes=3)
        self.example_input_array = torch.ones(2, 6)

    def forward(self, inputs):
        return self.layers(inputs)

    def training_step(self, batch):
        loss = nn.functional.cross_entropy(self(batch[0]), batch[1])
        self.log("loss", loss, on_epoch=True, sync_dist=True)
        return loss

    def validation_step(self, batch):
        self.accuracy(self(batch[0]), batch[1])
        self.log("accuracy", self.accuracy)

    def predict_step(self, batch):
        return self(batch[0])

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), 0.02)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.7)]


class ByHand(Classifier):
    """Two optimizers that take turns, as those of a GAN do."""

    def __init__(self, width=8):
        super().__init__(width)
        self.automatic_optimization = False

    def training_step(self, batch):
        for optimizer in self.optimizers():
            with self.toggled_optimizer(optimizer):
                optimizer.zero_grad()
                self.manual_backward(super().training_step(batch))
                optimizer.step()

    def configure_optimizers(self):
        return [torch.optim.SGD(part.parameters(), 0.1) for part in (self.layers[:2], self.layers[2:])]


def outcome(trainer, model):
    return {"ranks": trainer.world_size, "steps": trainer.global_step,
            "metrics": {name: float(item) for name, item in sorted(trainer.callback_metrics.items())},
            "weights": {name: item.tolist() for name, item in model.state_dict().items()}}


def fit(folder, checkpoint=None, by_hand=False, shuffle=False, workers=0, **options):
    lightning.seed_everything(0, verbose=False)
    model = (ByHand if by_hand else Classifier)()
    extra = [getattr(callbacks, name)(**settings) for name, settings in options.pop("callbacks", {}).items()]
    saving = callbacks.ModelCheckpoint(folder, "{epoch}", save_top_k=-1)
    trainer = lightning.Trainer(**{**QUIET, "max_epochs": 3, "logger": loggers.CSVLogger(folder), **options},
                                callbacks=[saving, *extra], default_root_dir=folder)
    trainer.fit(model, loader(32, shuffle=shuffle, num_workers=workers, persistent_workers=workers > 0), loader(8),
                ckpt_path=checkpoint)
    return outcome(trainer, model)


def predict(checkpoint):
    model = Classifier.load_from_checkpoint(checkpoint)
    summary = lightning.pytorch.utilities.model_summary.ModelSummary(model, max_depth=2)
    return (lightning.Trainer(**QUIET, logger=False).predict(model, loader(6)), summary.param_nums, summary.out_sizes,
            summary.total_flops)


def profile(folder):
    """The numbers, and whether the profiler's report names the step."""
    profiler = profilers.PyTorchProfiler(folder, "report")
    result = fit(folder, profiler=profiler, max_epochs=1)
    return result, "ProfilerStep" in Path(folder, "fit-report.txt").read_text("utf-8"), any(Path(folder).glob("*.json"))


def fabric_loop(folder):
    fabric = lightning.Fabric(accelerator="cpu")
    with fabric.init_module():
        model = Classifier().layers
    model, optimizer = fabric.setup(model, torch.optim.SGD(model.parameters(), 0.1, momentum=0.9))
    for inputs, labels in fabric.setup_dataloaders(loader(16)):
        optimizer.zero_grad()
        fabric.backward(nn.functional.cross_entropy(model(inputs), labels))
        fabric.clip_gradients(model, optimizer, max_norm=0.5)
        optimizer.step()
    fabric.save(path := f"{folder}/{torch.__version__}.ckpt", {"model": model, "optimizer": optimizer})
    fabric.load(path, {"model": (fresh := Classifier().layers)})
    lazy = lightning.fabric.utilities.load._lazy_load(path)
    return fresh.state_dict(), lightning.fabric.utilities.load._materialize_tensors(lazy)["model"]


def main(folder, options="{}"):
    result = fit(folder, devices=2, **json.loads(options))
    if not torch.distributed.is_initialized() or torch.distributed.get_rank() == 0:
        lightning.seed_everything(0, verbose=False)
        Path(folder, "result.json").write_text(json.dumps(result), "utf-8")
    if torch.distributed.is_initialized():  # unwrapped, a model is first copied from rank 0
        model = Classifier()
        trainer = lightning.Trainer(**QUIET, devices=2, strategy="ddp", logger=False)
        scores = trainer.validate(model, loader(8), verbose=False)
        if trainer.is_global_zero:
            Path(folder, "result.json").write_text(json.dumps({**result, "scores": scores}), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
