"""Tools that work on modules and their parameters."""

from torchshim._namespace import populate as _populate
from torchshim.nn.utils.clip_grad import (
    clip_grad_norm, clip_grad_norm_, clip_grad_value_, clip_grads_with_norm_, get_total_norm)
from torchshim.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters
from torchshim.nn.utils.fusion import (
    fuse_conv_bn_eval, fuse_conv_bn_weights, fuse_linear_bn_eval, fuse_linear_bn_weights)
from torchshim.nn.utils.init import skip_init
from torchshim.nn.utils.memory_format import convert_conv2d_weight_memory_format, convert_conv3d_weight_memory_format
from torchshim.nn.utils.spectral_norm import remove_spectral_norm, spectral_norm
from torchshim.nn.utils.weight_norm import remove_weight_norm, weight_norm
from torchshim.nn.utils import parametrizations, parametrize, rnn, stateless

__all__ = [_name for _name, _item in list(globals().items()) if callable(_item)]

_populate(globals())
