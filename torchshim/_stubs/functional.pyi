# Written by tools/write_stubs.py.
# pylint: skip-file
# mypy: ignore-errors
import builtins
from collections.abc import Sequence
from typing import Any

from torchshim._tensor.tensor import Tensor as _Tensor

ScalingType: Any
SwizzleType: Any
def _canonical_mask(mask: _Tensor | None, mask_name: builtins.str, other_type: Any, other_name: builtins.str, target_type: Any, check_other: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""A mask to add to the scores: a boolean one becomes -inf where it is true."""
def _none_or_dtype(input: _Tensor | None, *, out: Any = ...) -> Any:
    r"""A tensor's dtype, or None for None."""
def adaptive_avg_pool1d(input: _Tensor, output_size: Any, *, out: Any = ...) -> _Tensor:
    r"""Average the last 1 dimensions down to `output_size`, with evenly spread windows."""
def adaptive_avg_pool2d(input: _Tensor, output_size: Any, *, out: Any = ...) -> _Tensor:
    r"""Average the last 2 dimensions down to `output_size`, with evenly spread windows."""
def adaptive_avg_pool3d(input: _Tensor, output_size: Any, *, out: Any = ...) -> _Tensor:
    r"""Average the last 3 dimensions down to `output_size`, with evenly spread windows."""
def adaptive_max_pool1d(input: _Tensor, output_size: Any, return_indices: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The maxima of `output_size` windows that cover the last 1 dimensions evenly; with `return_indices`, also their positions in the flattened plane."""
def adaptive_max_pool1d_with_indices(input: _Tensor, output_size: Any, return_indices: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The maxima of `output_size` windows that cover the last 1 dimensions evenly, and their positions in the flattened plane."""
def adaptive_max_pool2d(input: _Tensor, output_size: Any, return_indices: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The maxima of `output_size` windows that cover the last 2 dimensions evenly; with `return_indices`, also their positions in the flattened plane."""
def adaptive_max_pool2d_with_indices(input: _Tensor, output_size: Any, return_indices: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The maxima of `output_size` windows that cover the last 2 dimensions evenly, and their positions in the flattened plane."""
def adaptive_max_pool3d(input: _Tensor, output_size: Any, return_indices: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The maxima of `output_size` windows that cover the last 3 dimensions evenly; with `return_indices`, also their positions in the flattened plane."""
def adaptive_max_pool3d_with_indices(input: _Tensor, output_size: Any, return_indices: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The maxima of `output_size` windows that cover the last 3 dimensions evenly, and their positions in the flattened plane."""
def affine_grid(theta: _Tensor, size: Sequence[builtins.int], align_corners: builtins.bool | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The grid with which `grid_sample` applies the affine maps `theta`, for an output of `size`."""
def alpha_dropout(input: _Tensor, p: builtins.float = ..., training: builtins.bool = ..., inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""Dropout for SELU networks, which keeps a zero mean and a unit variance."""
def avg_pool1d(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., ceil_mode: builtins.bool = ..., count_include_pad: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The mean of each window along the last dimension."""
def avg_pool2d(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., ceil_mode: builtins.bool = ..., count_include_pad: builtins.bool = ..., divisor_override: builtins.int | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The mean of each window over the last two dimensions."""
def avg_pool3d(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., ceil_mode: builtins.bool = ..., count_include_pad: builtins.bool = ..., divisor_override: builtins.int | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The mean of each window over the last three dimensions."""
def batch_norm(input: _Tensor, running_mean: _Tensor | None, running_var: _Tensor | None, weight: _Tensor | None = ..., bias: _Tensor | None = ..., training: builtins.bool = ..., momentum: builtins.float = ..., eps: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""Normalise each channel of (batch, channels, ...)."""
def bilinear(input1: _Tensor, input2: _Tensor, weight: _Tensor, bias: _Tensor | None = ..., *, out: Any = ...) -> _Tensor:
    r"""input1 @ weight[k] @ input2 + bias[k] for each k, with inputs (*, in1), (*, in2) and a weight (out, in1, in2)."""
def binary_cross_entropy(input: _Tensor, target: _Tensor, weight: _Tensor | None = ..., size_average: builtins.bool | None = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., *, out: Any = ...) -> _Tensor:
    r"""The cross entropy between probabilities of a yes. Logarithms are kept above -100."""
def binary_cross_entropy_with_logits(input: _Tensor, target: _Tensor, weight: _Tensor | None = ..., size_average: builtins.bool | None = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., pos_weight: _Tensor | None = ..., *, out: Any = ...) -> _Tensor:
    r"""`binary_cross_entropy` of sigmoid(input), without overflow. `pos_weight` scales the term of the yes."""
def celu(input: _Tensor, alpha: builtins.float = ..., inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""`input` where it is positive, and alpha * (exp(input / alpha) - 1) elsewhere."""
def celu_(input: _Tensor, alpha: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `celu`."""
def channel_shuffle(input: _Tensor, groups: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""Cut the channels of (batch, channels, ...) into groups, and take one from each in turn."""
def conv1d(input: _Tensor, weight: _Tensor, bias: _Tensor | None = ..., stride: Any = ..., padding: Any = ..., dilation: Any = ..., groups: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""Slide an (out, in / groups, *taps) weight over the 1 spatial dimensions of the input."""
def conv2d(input: _Tensor, weight: _Tensor, bias: _Tensor | None = ..., stride: Any = ..., padding: Any = ..., dilation: Any = ..., groups: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""Slide an (out, in / groups, *taps) weight over the 2 spatial dimensions of the input."""
def conv3d(input: _Tensor, weight: _Tensor, bias: _Tensor | None = ..., stride: Any = ..., padding: Any = ..., dilation: Any = ..., groups: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""Slide an (out, in / groups, *taps) weight over the 3 spatial dimensions of the input."""
def conv_tbc(input: _Tensor, weight: _Tensor, bias: _Tensor, pad: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""A 1D convolution of a (time, batch, in) input with a (taps, in, out) weight."""
def conv_transpose1d(input: _Tensor, weight: _Tensor, bias: _Tensor | None = ..., stride: Any = ..., padding: Any = ..., output_padding: Any = ..., groups: builtins.int = ..., dilation: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The transpose of `conv1d`, with an (in, out / groups, *taps) weight."""
def conv_transpose2d(input: _Tensor, weight: _Tensor, bias: _Tensor | None = ..., stride: Any = ..., padding: Any = ..., output_padding: Any = ..., groups: builtins.int = ..., dilation: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The transpose of `conv2d`, with an (in, out / groups, *taps) weight."""
def conv_transpose3d(input: _Tensor, weight: _Tensor, bias: _Tensor | None = ..., stride: Any = ..., padding: Any = ..., output_padding: Any = ..., groups: builtins.int = ..., dilation: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The transpose of `conv3d`, with an (in, out / groups, *taps) weight."""
def cosine_embedding_loss(input1: _Tensor, input2: _Tensor, target: _Tensor, margin: builtins.float = ..., size_average: builtins.bool | None = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., *, out: Any = ...) -> _Tensor:
    r"""1 - cosine for the pairs whose target is 1, and max(0, cosine - margin) for those whose target is -1."""
def cosine_similarity(x1: _Tensor, x2: _Tensor, dim: builtins.int = ..., eps: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The cosine of the angle between vectors along a dimension. A norm below `eps` counts as `eps`."""
def cross_entropy(input: _Tensor, target: _Tensor, weight: _Tensor | None = ..., size_average: builtins.bool | None = ..., ignore_index: builtins.int = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., label_smoothing: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""`nll_loss` of the log-softmax of logits. A target with the input's shape holds probabilities, not labels."""
def ctc_loss(log_probs: _Tensor, targets: _Tensor, input_lengths: Any, target_lengths: Any, blank: builtins.int = ..., reduction: builtins.str = ..., zero_infinity: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""Minus the log-probability of all the alignments of labels with log-probabilities (T, N, C) or (T, C)."""
def dropout(input: _Tensor, p: builtins.float = ..., training: builtins.bool = ..., inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""Zero each element with probability `p`, and scale the others by 1 / (1 - p)."""
def dropout1d(input: _Tensor, p: builtins.float = ..., training: builtins.bool = ..., inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""Dropout of whole channels of an input (N, C, L) or (C, L)."""
def dropout2d(input: _Tensor, p: builtins.float = ..., training: builtins.bool = ..., inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""Dropout of whole channels of an input (N, C, H, W)."""
def dropout3d(input: _Tensor, p: builtins.float = ..., training: builtins.bool = ..., inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""Dropout of whole channels of an input (N, C, D, H, W) or (C, D, H, W)."""
def elu(input: _Tensor, alpha: builtins.float = ..., inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""`input` where it is positive, and alpha * (exp(input) - 1) elsewhere."""
def elu_(input: _Tensor, alpha: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `elu`."""
def embedding(input: _Tensor, weight: _Tensor, padding_idx: builtins.int | None = ..., max_norm: builtins.float | None = ..., norm_type: builtins.float = ..., scale_grad_by_freq: builtins.bool = ..., sparse: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The rows of `weight` that the ids in `input` name."""
def embedding_bag(input: _Tensor, weight: _Tensor, offsets: _Tensor | None = ..., max_norm: builtins.float | None = ..., norm_type: builtins.float = ..., scale_grad_by_freq: builtins.bool = ..., mode: builtins.str = ..., sparse: builtins.bool = ..., per_sample_weights: _Tensor | None = ..., include_last_offset: builtins.bool = ..., padding_idx: builtins.int | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The 'sum', 'mean' or 'max' of the embeddings in each bag: a row of ids, or a run that starts at an offset."""
def feature_alpha_dropout(input: _Tensor, p: builtins.float = ..., training: builtins.bool = ..., inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""`alpha_dropout` of whole channels of an input (N, C, *)."""
def fold(input: _Tensor, output_size: Any, kernel_size: Any, dilation: Any = ..., padding: Any = ..., stride: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The transpose of `unfold`: add (batch, channels * taps, patches) up into (batch, channels, *output_size)."""
def fractional_max_pool2d(input: _Tensor, kernel_size: Any, output_size: Any = ..., output_ratio: Any = ..., return_indices: builtins.bool = ..., _random_samples: _Tensor | None = ..., *, out: Any = ...) -> Any:
    r"""The maxima of windows at random steps over the last 2 dimensions; with `return_indices`, also their positions in the flattened plane."""
def fractional_max_pool2d_with_indices(input: _Tensor, kernel_size: Any, output_size: Any = ..., output_ratio: Any = ..., return_indices: builtins.bool = ..., _random_samples: _Tensor | None = ..., *, out: Any = ...) -> Any:
    r"""The maxima of windows at random steps over the last 2 dimensions, and their positions in the flattened plane."""
def fractional_max_pool3d(input: _Tensor, kernel_size: Any, output_size: Any = ..., output_ratio: Any = ..., return_indices: builtins.bool = ..., _random_samples: _Tensor | None = ..., *, out: Any = ...) -> Any:
    r"""The maxima of windows at random steps over the last 3 dimensions; with `return_indices`, also their positions in the flattened plane."""
def fractional_max_pool3d_with_indices(input: _Tensor, kernel_size: Any, output_size: Any = ..., output_ratio: Any = ..., return_indices: builtins.bool = ..., _random_samples: _Tensor | None = ..., *, out: Any = ...) -> Any:
    r"""The maxima of windows at random steps over the last 3 dimensions, and their positions in the flattened plane."""
def gaussian_nll_loss(input: _Tensor, target: _Tensor, var: Any, full: builtins.bool = ..., eps: builtins.float = ..., reduction: builtins.str = ..., *, out: Any = ...) -> _Tensor:
    r"""Minus the normal log-likelihood, given means and variances (at least `eps`). `full` adds the constant term."""
def gelu(input: _Tensor, approximate: builtins.str = ..., *, out: Any = ...) -> _Tensor:
    r"""`input` times the standard normal distribution function at it, or times the 'tanh' approximation of that."""
def glu(input: _Tensor, dim: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""The first half of `input` along a dimension, times the sigmoid of the second half."""
def grid_sample(input: _Tensor, grid: _Tensor, mode: builtins.str = ..., padding_mode: builtins.str = ..., align_corners: builtins.bool | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The input's values at the points of `grid`, each (x, y) or (x, y, z) with -1 and 1 at the edges."""
def group_norm(input: _Tensor, num_groups: builtins.int, weight: _Tensor | None = ..., bias: _Tensor | None = ..., eps: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""Normalise each group of channels in each sample of (batch, channels, ...), then scale and shift each channel."""
def grouped_mm(mat_a: _Tensor, mat_b: _Tensor, *, offs: _Tensor | None = ..., bias: _Tensor | None = ..., out_dtype: Any = ..., out: Any = ...) -> _Tensor:
    r"""A matrix product for each group. A batch has a matrix for each, and a single matrix is cut at the ends `offs`."""
def gumbel_softmax(logits: _Tensor, tau: Any = ..., hard: builtins.bool = ..., eps: builtins.float = ..., dim: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""A relaxed draw from the categories along `dim`. With `hard` it is one-hot, and keeps the relaxed gradient."""
def hardshrink(input: _Tensor, lambd: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""`input`, with zeros where its magnitude is at most `lambd`."""
def hardsigmoid(input: _Tensor, inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""input / 6 + 1 / 2, clamped to [0, 1]."""
def hardswish(input: _Tensor, inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""input * hardsigmoid(input)."""
def hardtanh(input: _Tensor, min_val: builtins.float = ..., max_val: builtins.float = ..., inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""`input` clamped to [min_val, max_val]."""
def hardtanh_(input: _Tensor, min_val: builtins.float = ..., max_val: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `hardtanh`."""
def hinge_embedding_loss(input: _Tensor, target: _Tensor, margin: builtins.float = ..., size_average: builtins.bool | None = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., *, out: Any = ...) -> _Tensor:
    r"""`input` where the target is 1, and max(0, margin - input) where it is -1."""
def huber_loss(input: _Tensor, target: _Tensor, reduction: builtins.str = ..., delta: builtins.float = ..., weight: _Tensor | None = ..., *, out: Any = ...) -> _Tensor:
    r"""Half the squared error where the error is below `delta`, and linear in the error beyond."""
def instance_norm(input: _Tensor, running_mean: _Tensor | None = ..., running_var: _Tensor | None = ..., weight: _Tensor | None = ..., bias: _Tensor | None = ..., use_input_stats: builtins.bool = ..., momentum: builtins.float = ..., eps: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""Normalise each channel of each sample of (batch, channels, ...), by its own statistics or the running ones."""
def interpolate(input: _Tensor, size: Any = ..., scale_factor: Any = ..., mode: builtins.str = ..., align_corners: builtins.bool | None = ..., recompute_scale_factor: builtins.bool | None = ..., antialias: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""Resize the spatial dimensions of (batch, channels, ...) to `size` or by `scale_factor`."""
def kl_div(input: _Tensor, target: _Tensor, size_average: builtins.bool | None = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., log_target: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""target * (log(target) - input), for log-probabilities `input`. 'batchmean' gives the divergence per sample."""
def l1_loss(input: _Tensor, target: _Tensor, size_average: builtins.bool | None = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., weight: _Tensor | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The absolute error. With `weight`, the mean divides by the total weight."""
def layer_norm(input: _Tensor, normalized_shape: Sequence[builtins.int], weight: _Tensor | None = ..., bias: _Tensor | None = ..., eps: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""Normalise over the trailing dimensions that `normalized_shape` gives, then scale and shift each element."""
def leaky_relu(input: _Tensor, negative_slope: builtins.float = ..., inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""`input` where it is positive, and negative_slope * input elsewhere."""
def leaky_relu_(input: _Tensor, negative_slope: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `leaky_relu`."""
def linear(input: _Tensor, weight: _Tensor, bias: _Tensor | None = ..., *, out: Any = ...) -> _Tensor:
    r"""input @ weight.T + bias, for an input (*, in) and a weight (out, in) or (in,)."""
def linear_cross_entropy(input: _Tensor, linear_weight: _Tensor, target: _Tensor, *, linear_bias: _Tensor | None = ..., weight: _Tensor | None = ..., reduction: builtins.str = ..., ignore_index: builtins.int | None = ..., label_smoothing: builtins.float = ..., options: Any = ..., out: Any = ...) -> _Tensor:
    r"""`cross_entropy` of `linear`, for an input (N, in) or (in,) and a `linear_weight` (C, *, in)."""
def local_response_norm(input: _Tensor, size: builtins.int, alpha: Any = ..., beta: Any = ..., k: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""input / (k + alpha * m) ** beta, where m is the mean square over `size` neighbouring channels."""
def log_softmax(input: _Tensor, dim: builtins.int | None = ..., _stacklevel: builtins.int = ..., dtype: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The logarithm of `softmax`, without its underflow."""
def logsigmoid(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""log(sigmoid(input)), without overflow."""
def lp_pool1d(input: _Tensor, norm_type: builtins.float, kernel_size: Any, stride: Any = ..., ceil_mode: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""sum(x ** p) ** (1 / p) of each window over the last 1 dimensions, where p is `norm_type`."""
def lp_pool2d(input: _Tensor, norm_type: builtins.float, kernel_size: Any, stride: Any = ..., ceil_mode: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""sum(x ** p) ** (1 / p) of each window over the last 2 dimensions, where p is `norm_type`."""
def lp_pool3d(input: _Tensor, norm_type: builtins.float, kernel_size: Any, stride: Any = ..., ceil_mode: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""sum(x ** p) ** (1 / p) of each window over the last 3 dimensions, where p is `norm_type`."""
def margin_ranking_loss(input1: _Tensor, input2: _Tensor, target: _Tensor, margin: builtins.float = ..., size_average: builtins.bool | None = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., *, out: Any = ...) -> _Tensor:
    r"""max(0, margin - target * (input1 - input2)): a target of 1 asks for `input1` to be the larger."""
def max_pool1d(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., dilation: Any = ..., ceil_mode: builtins.bool = ..., return_indices: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The maximum of each window over the last 1 dimensions; with `return_indices`, also their positions in the flattened plane."""
def max_pool1d_with_indices(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., dilation: Any = ..., ceil_mode: builtins.bool = ..., return_indices: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The maximum of each window over the last 1 dimensions, and their positions in the flattened plane."""
def max_pool2d(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., dilation: Any = ..., ceil_mode: builtins.bool = ..., return_indices: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The maximum of each window over the last 2 dimensions; with `return_indices`, also their positions in the flattened plane."""
def max_pool2d_with_indices(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., dilation: Any = ..., ceil_mode: builtins.bool = ..., return_indices: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The maximum of each window over the last 2 dimensions, and their positions in the flattened plane."""
def max_pool3d(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., dilation: Any = ..., ceil_mode: builtins.bool = ..., return_indices: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The maximum of each window over the last 3 dimensions; with `return_indices`, also their positions in the flattened plane."""
def max_pool3d_with_indices(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., dilation: Any = ..., ceil_mode: builtins.bool = ..., return_indices: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The maximum of each window over the last 3 dimensions, and their positions in the flattened plane."""
def max_unpool1d(input: _Tensor, indices: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., output_size: Sequence[builtins.int] | None = ..., *, out: Any = ...) -> _Tensor:
    r"""Put what `max_pool1d` found back at its indices, among zeros."""
def max_unpool2d(input: _Tensor, indices: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., output_size: Sequence[builtins.int] | None = ..., *, out: Any = ...) -> _Tensor:
    r"""Put what `max_pool2d` found back at its indices, among zeros."""
def max_unpool3d(input: _Tensor, indices: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., output_size: Sequence[builtins.int] | None = ..., *, out: Any = ...) -> _Tensor:
    r"""Put what `max_pool3d` found back at its indices, among zeros."""
def mish(input: _Tensor, inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""input * tanh(softplus(input))."""
def mse_loss(input: _Tensor, target: _Tensor, size_average: builtins.bool | None = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., weight: _Tensor | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The squared error. With `weight`, the mean divides by the total weight."""
def multi_head_attention_forward(query: _Tensor, key: _Tensor, value: _Tensor, embed_dim_to_check: builtins.int, num_heads: builtins.int, in_proj_weight: _Tensor | None, in_proj_bias: _Tensor | None, bias_k: _Tensor | None, bias_v: _Tensor | None, add_zero_attn: builtins.bool, dropout_p: builtins.float, out_proj_weight: _Tensor, out_proj_bias: _Tensor | None, training: builtins.bool = ..., key_padding_mask: _Tensor | None = ..., need_weights: builtins.bool = ..., attn_mask: _Tensor | None = ..., use_separate_proj_weight: builtins.bool = ..., q_proj_weight: _Tensor | None = ..., k_proj_weight: _Tensor | None = ..., v_proj_weight: _Tensor | None = ..., static_k: _Tensor | None = ..., static_v: _Tensor | None = ..., average_attn_weights: builtins.bool = ..., is_causal: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""What `nn.MultiheadAttention` computes, from a query (L, N, E), a key and a value (S, N, *), or without N."""
def multi_margin_loss(input: _Tensor, target: _Tensor, p: builtins.int = ..., margin: builtins.float = ..., weight: _Tensor | None = ..., size_average: builtins.bool | None = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., *, out: Any = ...) -> _Tensor:
    r"""max(0, margin - the label's score + another class's) ** p, summed over those classes and divided by C."""
def multilabel_margin_loss(input: _Tensor, target: _Tensor, size_average: builtins.bool | None = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., *, out: Any = ...) -> _Tensor:
    r"""max(0, 1 - a label's score + another class's), summed over such pairs and divided by C."""
def multilabel_soft_margin_loss(input: _Tensor, target: _Tensor, weight: _Tensor | None = ..., size_average: builtins.bool | None = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., *, out: Any = ...) -> _Tensor:
    r"""`binary_cross_entropy_with_logits`, averaged over the classes of each sample."""
def native_channel_shuffle(input: _Tensor, groups: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""Cut the channels of (batch, channels, ...) into groups, and take one from each in turn."""
def nll_loss(input: _Tensor, target: _Tensor, weight: _Tensor | None = ..., size_average: builtins.bool | None = ..., ignore_index: builtins.int = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., *, out: Any = ...) -> _Tensor:
    r"""Minus the log-probability of each label, for an input (C), (N, C) or (N, C, *)."""
def normalize(input: _Tensor, p: builtins.float = ..., dim: Any = ..., eps: builtins.float = ..., out: _Tensor | None = ...) -> _Tensor:
    r"""`input` divided by its p-norm along a dimension, or by `eps` where that is larger."""
def one_hot(input: _Tensor, num_classes: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""A new last dimension with a 1 at each label. With -1 classes, their number is the largest label plus one."""
def pad(input: _Tensor, pad: Sequence[builtins.int], mode: builtins.str = ..., value: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""Pad in mode constant, reflect, replicate or circular."""
def pairwise_distance(x1: _Tensor, x2: _Tensor, p: builtins.float = ..., eps: Any = ..., keepdim: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The p-norm of x1 - x2 + eps along the last dimension."""
def pdist(input: _Tensor, p: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""How far apart any two rows are in the p-norm, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
def pixel_shuffle(input: _Tensor, upscale_factor: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""Rearrange (..., C * r * r, H, W) as (..., C, H * r, W * r)."""
def pixel_unshuffle(input: _Tensor, downscale_factor: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""Rearrange (..., C, H * r, W * r) as (..., C * r * r, H, W)."""
def poisson_nll_loss(input: _Tensor, target: _Tensor, log_input: builtins.bool = ..., full: builtins.bool = ..., size_average: builtins.bool | None = ..., eps: builtins.float = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., *, out: Any = ...) -> _Tensor:
    r"""Minus the Poisson log-likelihood of counts, given rates or their logarithms. `full` adds Stirling's term."""
def prelu(input: _Tensor, weight: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""`leaky_relu` with the slopes in a tensor: a single one, or one for each channel (dimension 1)."""
def relu(input: _Tensor, inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""max(input, 0)."""
def relu6(input: _Tensor, inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""`input` clamped to [0, 6]."""
def relu_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `relu`."""
def rms_norm(input: _Tensor, normalized_shape: Sequence[builtins.int], weight: _Tensor | None = ..., eps: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""Divide by the root mean square over the trailing dimensions. `eps` defaults to the working dtype's epsilon."""
def rrelu(input: _Tensor, lower: builtins.float = ..., upper: builtins.float = ..., training: builtins.bool = ..., inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""`leaky_relu` with slopes drawn from [lower, upper] in training, and with their mean otherwise."""
def rrelu_(input: _Tensor, lower: builtins.float = ..., upper: builtins.float = ..., training: builtins.bool = ..., generator: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `rrelu`."""
def scaled_dot_product_attention(query: _Tensor, key: _Tensor, value: _Tensor, attn_mask: _Tensor | None = ..., dropout_p: builtins.float = ..., is_causal: builtins.bool = ..., *, scale: builtins.float | None = ..., enable_gqa: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""softmax(query @ key.mT * scale + mask) @ value, for a query (*, L, E), a key (*, S, E) and a value (*, S, V)."""
def scaled_grouped_mm(mat_a: _Tensor, mat_b: _Tensor, scale_a: Any, scale_recipe_a: Any, scale_b: Any, scale_recipe_b: Any, swizzle_a: Any = ..., swizzle_b: Any = ..., bias: _Tensor | None = ..., offs: _Tensor | None = ..., output_dtype: Any = ..., contraction_dim: Sequence[builtins.int] = ..., use_fast_accum: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""`grouped_mm` of 8-bit floats, with a scale for each row of `mat_a` and column of `mat_b` in each group."""
def scaled_mm(mat_a: _Tensor, mat_b: _Tensor, scale_a: Any, scale_recipe_a: Any, scale_b: Any, scale_recipe_b: Any, swizzle_a: Any = ..., swizzle_b: Any = ..., bias: _Tensor | None = ..., output_dtype: Any = ..., contraction_dim: Sequence[builtins.int] = ..., use_fast_accum: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""(mat_a * scale_a) @ (mat_b * scale_b) + bias, for matrices of 8-bit floats."""
def selu(input: _Tensor, inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""`elu`, with the alpha and the scale that keep a zero mean and a unit variance."""
def selu_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `selu`."""
def sigmoid(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The logistic function, 1 / (1 + exp(-input))."""
def silu(input: _Tensor, inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""input * sigmoid(input)."""
def smooth_l1_loss(input: _Tensor, target: _Tensor, size_average: builtins.bool | None = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., beta: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""The absolute error less beta / 2, and half the squared error over `beta` where the error is below `beta`."""
def soft_margin_loss(input: _Tensor, target: _Tensor, size_average: builtins.bool | None = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., *, out: Any = ...) -> _Tensor:
    r"""log(1 + exp(-target * input)), for targets of 1 and -1."""
def softmax(input: _Tensor, dim: builtins.int | None = ..., _stacklevel: builtins.int = ..., dtype: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""exp(input), scaled to sum to 1 along a dimension. The input is first converted to `dtype`, if given."""
def softmin(input: _Tensor, dim: builtins.int | None = ..., _stacklevel: builtins.int = ..., dtype: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""`softmax` of -input."""
def softplus(input: _Tensor, beta: Any = ..., threshold: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""log(1 + exp(beta * input)) / beta, and `input` itself where beta * input exceeds `threshold`."""
def softshrink(input: _Tensor, lambd: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""`input` moved towards zero by `lambd`, and no further than zero."""
def softsign(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""input / (1 + |input|)."""
def tanh(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The hyperbolic tangent."""
def tanhshrink(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""input - tanh(input)."""
def threshold(input: _Tensor, threshold: builtins.float, value: builtins.float, inplace: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""`input` where it is above `threshold`, and `value` elsewhere."""
def threshold_(input: _Tensor, threshold: Any, value: Any, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `threshold`."""
def triplet_margin_loss(anchor: _Tensor, positive: _Tensor, negative: _Tensor, margin: builtins.float = ..., p: builtins.float = ..., eps: builtins.float = ..., swap: builtins.bool = ..., size_average: builtins.bool | None = ..., reduce: builtins.bool | None = ..., reduction: builtins.str = ..., *, out: Any = ...) -> _Tensor:
    r"""`triplet_margin_with_distance_loss` with `pairwise_distance` in the p-norm."""
def triplet_margin_with_distance_loss(anchor: _Tensor, positive: _Tensor, negative: _Tensor, *, distance_function: Any = ..., margin: builtins.float = ..., swap: builtins.bool = ..., reduction: builtins.str = ..., out: Any = ...) -> _Tensor:
    r"""max(0, margin + d(anchor, positive) - d(anchor, negative)), by default with `pairwise_distance` as d."""
def unfold(input: _Tensor, kernel_size: Any, dilation: Any = ..., padding: Any = ..., stride: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""Cut (batch, channels, height, width) into (batch, channels * taps, patches). The batch is optional."""
def upsample(input: _Tensor, size: Any = ..., scale_factor: Any = ..., mode: builtins.str = ..., align_corners: builtins.bool | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The former name of `interpolate`."""
def upsample_bilinear(input: _Tensor, size: Any = ..., scale_factor: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""`interpolate` in mode bilinear, with aligned corners."""
def upsample_nearest(input: _Tensor, size: Any = ..., scale_factor: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""`interpolate` in mode nearest."""
