"""The inert names of data loading."""

from torchshim._inert.makers import Table, each, empty_class, refusing, without_effect

_OWN_LOADER = "Only torch's own DataLoader takes a DataPipe."
_SIGNALS = "Loaders learn of a worker's death by polling."

TABLE: Table = {
    "torch._utils": {"ExceptionWrapper": "torch.utils.data._utils.failures.ExceptionWrapper"},
    "torch.multiprocessing": {"_set_thread_name": without_effect("The name is for debuggers.")},
    "torch.utils.data._utils.signal_handling": each(
        "_remove_worker_pids _set_SIGCHLD_handler _set_worker_pids _set_worker_signal_handlers",
        without_effect(_SIGNALS)),
    "torch.utils.data.dataloader": {"_sharding_worker_init_fn": refusing(_OWN_LOADER)},
    "torch.utils.data.datapipes.datapipe": each("_IterDataPipeSerializationWrapper _MapDataPipeSerializationWrapper",
                                                empty_class(_OWN_LOADER)),
}
