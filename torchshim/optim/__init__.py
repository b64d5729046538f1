"""Optimizers, learning rate schedules and weight averaging."""

from torchshim._namespace import populate as _populate
from torchshim.optim import lr_scheduler
from torchshim.optim._adafactor import Adafactor
from torchshim.optim._muon import Muon
from torchshim.optim._swapping import swap_in_optimizer_params_and_state
from torchshim.optim.adadelta import Adadelta
from torchshim.optim.adagrad import Adagrad
from torchshim.optim.adam import Adam
from torchshim.optim.adamax import Adamax
from torchshim.optim.adamw import AdamW
from torchshim.optim.asgd import ASGD
from torchshim.optim.lbfgs import LBFGS
from torchshim.optim.nadam import NAdam
from torchshim.optim.optimizer import Optimizer
from torchshim.optim.radam import RAdam
from torchshim.optim.rmsprop import RMSprop
from torchshim.optim.rprop import Rprop
from torchshim.optim.sgd import SGD
from torchshim.optim.sparse_adam import SparseAdam

__all__ = [_name for _name, _item in list(globals().items()) if isinstance(_item, type)]
__all__ += ["swap_in_optimizer_params_and_state"]

_populate(globals())
