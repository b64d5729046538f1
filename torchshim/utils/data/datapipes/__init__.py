"""DataPipes: data sets that are built by chaining steps, as in `pipe.shuffle().map(f).batch(8)`."""

from torchshim.utils.data.datapipes import iter, map
