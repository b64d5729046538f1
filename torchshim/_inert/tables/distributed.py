"""The inert names of distributed training."""

from torchshim._inert.makers import Table, each, empty_class, refusing

_POWER_SGD = "There is no PowerSGD: compress gradients with the hooks in `default_hooks`."

TABLE: Table = {
    "torch.distributed.algorithms.ddp_comm_hooks.powerSGD_hook": {
        **each("batched_powerSGD_hook powerSGD_hook", refusing(_POWER_SGD)), "PowerSGDState": empty_class(_POWER_SGD)},
}
