"""The inert names of the elastic launcher."""

from torchshim._inert.makers import Table, error_class, marker

_LAUNCHER = "The launcher prints a rank's failure and exits with its status."

TABLE: Table = {
    "torch.distributed.elastic": {},
    "torch.distributed.elastic.multiprocessing": {},
    "torch.distributed.elastic.multiprocessing.api": {"SignalException": error_class(_LAUNCHER)},
    "torch.distributed.elastic.multiprocessing.errors": {"ChildFailedError": error_class(_LAUNCHER),
                                                         "record": marker(_LAUNCHER)},
}
