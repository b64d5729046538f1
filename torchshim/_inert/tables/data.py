"""The inert names of data loading."""

from torchshim._inert.makers import Table, empty_class

_DATAPIPES = "There are no DataPipes: use an IterableDataset."

TABLE: Table = {
    "torch.utils.data.datapipes": {},
    "torch.utils.data.datapipes.iter": {},
    "torch.utils.data.datapipes.iter.combinatorics": {"ShufflerIterDataPipe": empty_class(_DATAPIPES)},
}
