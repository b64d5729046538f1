"""The layers, one file per family. Every class imported here is also a name of `torchshim.nn`."""

from typing import Any as _Any

from torchshim import _deferred
from torchshim._namespace import populate as _populate
from torchshim.nn.modules.activation import (
    CELU, ELU, GELU, GLU, Hardshrink, Hardsigmoid, Hardswish, Hardtanh, LeakyReLU, LogSigmoid, LogSoftmax, Mish,
    MultiheadAttention, PReLU, RReLU, ReLU, ReLU6, SELU, SiLU, Sigmoid, Softmax, Softmax2d, Softmin, Softplus,
    Softshrink, Softsign, Tanh, Tanhshrink, Threshold)
from torchshim.nn.modules.adaptive import AdaptiveLogSoftmaxWithLoss
from torchshim.nn.modules.batchnorm import (
    BatchNorm1d, BatchNorm2d, BatchNorm3d, LazyBatchNorm1d, LazyBatchNorm2d, LazyBatchNorm3d)
from torchshim.nn.modules.channelshuffle import ChannelShuffle
from torchshim.nn.modules.container import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from torchshim.nn.modules.conv import (
    Conv1d, Conv2d, Conv3d, ConvTranspose1d, ConvTranspose2d, ConvTranspose3d, LazyConv1d, LazyConv2d, LazyConv3d,
    LazyConvTranspose1d, LazyConvTranspose2d, LazyConvTranspose3d)
from torchshim.nn.modules.distance import CosineSimilarity, PairwiseDistance
from torchshim.nn.modules.dropout import AlphaDropout, Dropout, Dropout1d, Dropout2d, Dropout3d, FeatureAlphaDropout
from torchshim.nn.modules.flatten import Flatten, Unflatten
from torchshim.nn.modules.fold import Fold, Unfold
from torchshim.nn.modules.instancenorm import (
    InstanceNorm1d, InstanceNorm2d, InstanceNorm3d, LazyInstanceNorm1d, LazyInstanceNorm2d, LazyInstanceNorm3d)
from torchshim.nn.modules.linear import Bilinear, Identity, LazyLinear, Linear
from torchshim.nn.modules.linear_cross_entropy_options import LinearCrossEntropyOptions
from torchshim.nn.modules.loss import (
    BCELoss, BCEWithLogitsLoss, CTCLoss, CosineEmbeddingLoss, CrossEntropyLoss, GaussianNLLLoss, HingeEmbeddingLoss,
    HuberLoss, KLDivLoss, L1Loss, LinearCrossEntropyLoss, MSELoss, MarginRankingLoss, MultiLabelMarginLoss,
    MultiLabelSoftMarginLoss, MultiMarginLoss, NLLLoss, NLLLoss2d, PoissonNLLLoss, SmoothL1Loss, SoftMarginLoss,
    TripletMarginLoss, TripletMarginWithDistanceLoss)
from torchshim.nn.modules.module import Module
from torchshim.nn.modules.normalization import CrossMapLRN2d, GroupNorm, LayerNorm, LocalResponseNorm, RMSNorm
from torchshim.nn.modules.padding import (
    CircularPad1d, CircularPad2d, CircularPad3d, ConstantPad1d, ConstantPad2d, ConstantPad3d, ReflectionPad1d,
    ReflectionPad2d, ReflectionPad3d, ReplicationPad1d, ReplicationPad2d, ReplicationPad3d, ZeroPad1d, ZeroPad2d,
    ZeroPad3d)
from torchshim.nn.modules.pixelshuffle import PixelShuffle, PixelUnshuffle
from torchshim.nn.modules.pooling import (
    AdaptiveAvgPool1d, AdaptiveAvgPool2d, AdaptiveAvgPool3d, AdaptiveMaxPool1d, AdaptiveMaxPool2d, AdaptiveMaxPool3d,
    AvgPool1d, AvgPool2d, AvgPool3d, FractionalMaxPool2d, FractionalMaxPool3d, LPPool1d, LPPool2d, LPPool3d, MaxPool1d,
    MaxPool2d, MaxPool3d, MaxUnpool1d, MaxUnpool2d, MaxUnpool3d)
from torchshim.nn.modules.rnn import GRU, GRUCell, LSTM, LSTMCell, RNN, RNNBase, RNNCell, RNNCellBase
from torchshim.nn.modules.sparse import Embedding, EmbeddingBag
from torchshim.nn.modules.transformer import (
    Transformer, TransformerDecoder, TransformerDecoderLayer, TransformerEncoder, TransformerEncoderLayer)
from torchshim.nn.modules.upsampling import Upsample, UpsamplingBilinear2d, UpsamplingNearest2d

__all__ = [_name for _name, _item in list(globals().items()) if isinstance(_item, type)]

_populate(globals())
_explain = globals()["__getattr__"]


def __getattr__(name: str) -> _Any:
    if name == "SyncBatchNorm":  # it needs `torchshim.distributed`, which is imported only by programs that use it
        return _deferred.module("nn.parallel").SyncBatchNorm
    return _explain(name)
