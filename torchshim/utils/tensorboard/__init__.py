"""Event files for TensorBoard, written through the `tensorboard` package."""

import importlib.util as _util

from torchshim._catalog.records import common as _common

if _util.find_spec("tensorboard") is None:
    raise ModuleNotFoundError('torch.utils.tensorboard needs the package tensorboard. Run `pip install tensorboard`, '
                              'or `pip install ".[tensorboard]"` in a clone of torchshim.', name="tensorboard")

# pylint: disable=wrong-import-position,wrong-import-order,ungrouped-imports
from tensorboard.summary.writer.record_writer import RecordWriter

from torchshim._namespace import populate as _populate
from torchshim.utils.tensorboard.writer import FileWriter, SummaryWriter

__all__ = ["FileWriter", "RecordWriter", "SummaryWriter"]

_common("torch.utils.tensorboard", "Logging a tensor reads it, so log after `optimizer.step()` to keep the step whole.")

_populate(globals())
