"""The inert names of data loading."""

from torchshim._inert.makers import Table, each, empty_class, marker, own_class, refusing, without_effect

_DATAPIPES = "There are no DataPipes: use an IterableDataset."
_SIGNALS = "Loaders learn of a worker's death by polling."
_PIPES = "torch.utils.data.datapipes"


class _Registration:
    def __init__(self, name: str, enable_df_api_tracing: bool = False) -> None:
        self.name, self.enable_df_api_tracing = name, enable_df_api_tracing

    def __call__(self, cls: type) -> type:
        return cls


TABLE: Table = {
    "torch._utils": {"ExceptionWrapper": "torch.utils.data._utils.failures.ExceptionWrapper"},
    "torch.multiprocessing": {"_set_thread_name": without_effect("The name is for debuggers.")},
    "torch.utils.data": {**{name: f"{_PIPES}.datapipe.{name}" for name in ("IterDataPipe", "MapDataPipe")},
                         "functional_datapipe": own_class(_Registration, f"It returns the class. {_DATAPIPES}")},
    "torch.utils.data._utils.signal_handling": each(
        "_remove_worker_pids _set_SIGCHLD_handler _set_worker_pids _set_worker_signal_handlers",
        without_effect(_SIGNALS)),
    "torch.utils.data.dataloader": {"_sharding_worker_init_fn": refusing(_DATAPIPES)},
    _PIPES: {},
    f"{_PIPES}.datapipe": each("IterDataPipe MapDataPipe _IterDataPipeSerializationWrapper "
                               "_MapDataPipeSerializationWrapper", empty_class(_DATAPIPES)),
    f"{_PIPES}.iter": each("Batcher IterableWrapper", empty_class(_DATAPIPES)),
    f"{_PIPES}.iter.combinatorics": {"ShufflerIterDataPipe": empty_class(_DATAPIPES)},
    "torch.utils.data.graph_settings": each("apply_random_seed apply_sharding apply_shuffle_settings",
                                            marker(_DATAPIPES)),
}
