"""Further paths to names that work, where PyTorch's modules show what they import."""

from torchshim._inert.makers import Table

TABLE: Table = {
    "torch.distributed.elastic.utils": {},
    "torch.distributed.elastic.utils.distributed": {"get_free_port": "torch._ranks.environment.free_port"},
    "torch.nn.modules.batchnorm": {"SyncBatchNorm": "torch.nn.SyncBatchNorm"},
}
