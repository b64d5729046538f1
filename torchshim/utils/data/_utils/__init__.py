"""The parts of the DataLoader. They keep PyTorch's private names, since libraries build their own loaders on them."""

import atexit as _atexit

from torchshim._catalog.missing import module_getattr as _module_getattr

HAS_NUMPY = True
MP_STATUS_CHECK_INTERVAL = 5.0  # the seconds after which such a loader looks whether its workers are alive
python_exit_status = False  # whether the interpreter is ending

_atexit.register(globals().update, python_exit_status=True)

__getattr__ = _module_getattr(__name__)
