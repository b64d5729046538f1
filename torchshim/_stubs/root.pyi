# Written by tools/write_stubs.py.
# pylint: skip-file
# mypy: ignore-errors
import builtins
from collections.abc import Sequence
from typing import Any

from torchshim._tensor.tensor import Tensor as _Tensor

BFloat16Storage: Any
BFloat16Tensor: Any
BoolStorage: Any
BoolTensor: Any
ByteStorage: Any
ByteTensor: Any
CharStorage: Any
CharTensor: Any
ComplexDoubleStorage: Any
ComplexFloatStorage: Any
DoubleStorage: Any
DoubleTensor: Any
FloatStorage: Any
FloatTensor: Any
from torchshim._tensor.generator import Generator as Generator
HalfStorage: Any
HalfTensor: Any
IntStorage: Any
IntTensor: Any
LongStorage: Any
LongTensor: Any
from torchshim._engine.ir.values import OutOfMemoryError as OutOfMemoryError
QInt32Storage: Any
QInt8Storage: Any
QUInt2x4Storage: Any
QUInt4x2Storage: Any
QUInt8Storage: Any
ShortStorage: Any
ShortTensor: Any
from torchshim._tensor.layouts import Size as Size
Storage: Any
from torchshim._tensor.tensor import Tensor as Tensor
from torchshim._api.storage_objects import TypedStorage as TypedStorage
from torchshim._api.storage_objects import UntypedStorage as UntypedStorage
def _assert(condition: Any, message: Any, *, out: Any = ...) -> None:
    r"""Raise an AssertionError unless the condition holds."""
def _assert_async(input: _Tensor, assert_msg: builtins.str = ..., *, out: Any = ...) -> None:
    r"""Raise a RuntimeError unless the one element is nonzero."""
def _check(cond: builtins.bool, message: Any = ..., *, out: Any = ...) -> None:
    r"""Raise a RuntimeError unless the condition holds."""
def _check_is_size(i: builtins.int, message: Any = ..., *, max: builtins.int | None = ..., out: Any = ...) -> None:
    r"""Raise a RuntimeError unless the number lies between 0 and `max`."""
def _check_tensor_all(cond: _Tensor, message: Any = ..., *, out: Any = ...) -> None:
    r"""Raise a RuntimeError unless every element is true."""
def _check_tensor_all_with(error_type: Any, cond: _Tensor, message: Any = ..., *, out: Any = ...) -> None:
    r"""Raise an error of this type unless every element is true."""
def _check_with(error_type: Any, cond: builtins.bool, message: Any, *, out: Any = ...) -> None:
    r"""Raise an error of this type, with the text that `message` gives, unless the condition holds."""
def _convert_indices_from_coo_to_csr(input: _Tensor, size: builtins.int, *, out_int32: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""For sorted rows, where each of `size` rows starts, and where the last ends."""
def _convert_indices_from_csr_to_coo(crow_indices: _Tensor, col_indices: _Tensor, *, out_int32: builtins.bool = ..., transpose: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""The coordinates of the entries of a matrix with compressed rows."""
def _empty_affine_quantized(size: Sequence[builtins.int], *, scale: builtins.float = ..., zero_point: builtins.int = ..., dtype: Any = ..., **options: Any) -> _Tensor:
    r"""A tensor with one scale and zero point, whose codes are yet to be set."""
def _empty_per_channel_affine_quantized(size: Sequence[builtins.int], *, scales: _Tensor, zero_points: _Tensor, axis: builtins.int, dtype: Any = ..., **options: Any) -> _Tensor:
    r"""A tensor with a scale and a zero point for each channel, whose codes are yet to be set."""
def _foreach_abs(*arguments: Any, **options: Any) -> Any:
    r"""`abs` for each tensor of a list."""
def _foreach_abs_(*arguments: Any, **options: Any) -> Any:
    r"""`abs_` for each tensor of a list."""
def _foreach_add(*arguments: Any, **options: Any) -> Any:
    r"""`add` for each tensor of a list."""
def _foreach_add_(*arguments: Any, **options: Any) -> Any:
    r"""`add_` for each tensor of a list."""
def _foreach_addcdiv(*arguments: Any, **options: Any) -> Any:
    r"""`addcdiv` for each tensor of a list."""
def _foreach_addcdiv_(*arguments: Any, **options: Any) -> Any:
    r"""`addcdiv_` for each tensor of a list."""
def _foreach_addcmul(*arguments: Any, **options: Any) -> Any:
    r"""`addcmul` for each tensor of a list."""
def _foreach_addcmul_(*arguments: Any, **options: Any) -> Any:
    r"""`addcmul_` for each tensor of a list."""
def _foreach_ceil(*arguments: Any, **options: Any) -> Any:
    r"""`ceil` for each tensor of a list."""
def _foreach_ceil_(*arguments: Any, **options: Any) -> Any:
    r"""`ceil_` for each tensor of a list."""
def _foreach_clamp_max(*arguments: Any, **options: Any) -> Any:
    r"""`clamp_max` for each tensor of a list."""
def _foreach_clamp_max_(*arguments: Any, **options: Any) -> Any:
    r"""`clamp_max_` for each tensor of a list."""
def _foreach_clamp_min(*arguments: Any, **options: Any) -> Any:
    r"""`clamp_min` for each tensor of a list."""
def _foreach_clamp_min_(*arguments: Any, **options: Any) -> Any:
    r"""`clamp_min_` for each tensor of a list."""
def _foreach_copy_(*arguments: Any, **options: Any) -> Any:
    r"""`copy_` for each tensor of a list."""
def _foreach_cos(*arguments: Any, **options: Any) -> Any:
    r"""`cos` for each tensor of a list."""
def _foreach_cos_(*arguments: Any, **options: Any) -> Any:
    r"""`cos_` for each tensor of a list."""
def _foreach_div(*arguments: Any, **options: Any) -> Any:
    r"""`div` for each tensor of a list."""
def _foreach_div_(*arguments: Any, **options: Any) -> Any:
    r"""`div_` for each tensor of a list."""
def _foreach_erf(*arguments: Any, **options: Any) -> Any:
    r"""`erf` for each tensor of a list."""
def _foreach_erf_(*arguments: Any, **options: Any) -> Any:
    r"""`erf_` for each tensor of a list."""
def _foreach_exp(*arguments: Any, **options: Any) -> Any:
    r"""`exp` for each tensor of a list."""
def _foreach_exp_(*arguments: Any, **options: Any) -> Any:
    r"""`exp_` for each tensor of a list."""
def _foreach_expm1(*arguments: Any, **options: Any) -> Any:
    r"""`expm1` for each tensor of a list."""
def _foreach_expm1_(*arguments: Any, **options: Any) -> Any:
    r"""`expm1_` for each tensor of a list."""
def _foreach_floor(*arguments: Any, **options: Any) -> Any:
    r"""`floor` for each tensor of a list."""
def _foreach_floor_(*arguments: Any, **options: Any) -> Any:
    r"""`floor_` for each tensor of a list."""
def _foreach_lerp(*arguments: Any, **options: Any) -> Any:
    r"""`lerp` for each tensor of a list."""
def _foreach_lerp_(*arguments: Any, **options: Any) -> Any:
    r"""`lerp_` for each tensor of a list."""
def _foreach_log(*arguments: Any, **options: Any) -> Any:
    r"""`log` for each tensor of a list."""
def _foreach_log1p(*arguments: Any, **options: Any) -> Any:
    r"""`log1p` for each tensor of a list."""
def _foreach_log1p_(*arguments: Any, **options: Any) -> Any:
    r"""`log1p_` for each tensor of a list."""
def _foreach_log_(*arguments: Any, **options: Any) -> Any:
    r"""`log_` for each tensor of a list."""
def _foreach_max(*arguments: Any, **options: Any) -> Any:
    r"""`max` for each tensor of a list."""
def _foreach_maximum(*arguments: Any, **options: Any) -> Any:
    r"""`maximum` for each tensor of a list."""
def _foreach_maximum_(*arguments: Any, **options: Any) -> Any:
    r"""`maximum_` for each tensor of a list."""
def _foreach_minimum(*arguments: Any, **options: Any) -> Any:
    r"""`minimum` for each tensor of a list."""
def _foreach_minimum_(*arguments: Any, **options: Any) -> Any:
    r"""`minimum_` for each tensor of a list."""
def _foreach_mul(*arguments: Any, **options: Any) -> Any:
    r"""`mul` for each tensor of a list."""
def _foreach_mul_(*arguments: Any, **options: Any) -> Any:
    r"""`mul_` for each tensor of a list."""
def _foreach_neg(*arguments: Any, **options: Any) -> Any:
    r"""`neg` for each tensor of a list."""
def _foreach_neg_(*arguments: Any, **options: Any) -> Any:
    r"""`neg_` for each tensor of a list."""
def _foreach_norm(*arguments: Any, **options: Any) -> Any:
    r"""`norm` for each tensor of a list."""
def _foreach_pow(*arguments: Any, **options: Any) -> Any:
    r"""`pow` for each tensor of a list."""
def _foreach_pow_(*arguments: Any, **options: Any) -> Any:
    r"""`pow_` for each tensor of a list."""
def _foreach_reciprocal(*arguments: Any, **options: Any) -> Any:
    r"""`reciprocal` for each tensor of a list."""
def _foreach_reciprocal_(*arguments: Any, **options: Any) -> Any:
    r"""`reciprocal_` for each tensor of a list."""
def _foreach_round(*arguments: Any, **options: Any) -> Any:
    r"""`round` for each tensor of a list."""
def _foreach_round_(*arguments: Any, **options: Any) -> Any:
    r"""`round_` for each tensor of a list."""
def _foreach_rsqrt(*arguments: Any, **options: Any) -> Any:
    r"""`rsqrt` for each tensor of a list."""
def _foreach_rsqrt_(*arguments: Any, **options: Any) -> Any:
    r"""`rsqrt_` for each tensor of a list."""
def _foreach_sigmoid(*arguments: Any, **options: Any) -> Any:
    r"""`sigmoid` for each tensor of a list."""
def _foreach_sigmoid_(*arguments: Any, **options: Any) -> Any:
    r"""`sigmoid_` for each tensor of a list."""
def _foreach_sign(*arguments: Any, **options: Any) -> Any:
    r"""`sign` for each tensor of a list."""
def _foreach_sign_(*arguments: Any, **options: Any) -> Any:
    r"""`sign_` for each tensor of a list."""
def _foreach_sin(*arguments: Any, **options: Any) -> Any:
    r"""`sin` for each tensor of a list."""
def _foreach_sin_(*arguments: Any, **options: Any) -> Any:
    r"""`sin_` for each tensor of a list."""
def _foreach_sqrt(*arguments: Any, **options: Any) -> Any:
    r"""`sqrt` for each tensor of a list."""
def _foreach_sqrt_(*arguments: Any, **options: Any) -> Any:
    r"""`sqrt_` for each tensor of a list."""
def _foreach_sub(*arguments: Any, **options: Any) -> Any:
    r"""`sub` for each tensor of a list."""
def _foreach_sub_(*arguments: Any, **options: Any) -> Any:
    r"""`sub_` for each tensor of a list."""
def _foreach_tanh(*arguments: Any, **options: Any) -> Any:
    r"""`tanh` for each tensor of a list."""
def _foreach_tanh_(*arguments: Any, **options: Any) -> Any:
    r"""`tanh_` for each tensor of a list."""
def _foreach_trunc(*arguments: Any, **options: Any) -> Any:
    r"""`trunc` for each tensor of a list."""
def _foreach_trunc_(*arguments: Any, **options: Any) -> Any:
    r"""`trunc_` for each tensor of a list."""
def _foreach_zero_(*arguments: Any, **options: Any) -> Any:
    r"""`zero_` for each tensor of a list."""
def _grouped_mm(input: _Tensor, mat2: _Tensor, offs: _Tensor | None = ..., bias: _Tensor | None = ..., out_dtype: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The older name of `nn.functional.grouped_mm`."""
def _make_per_channel_quantized_tensor(input: _Tensor, scale: _Tensor, zero_point: _Tensor, axis: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""The way back from `int_repr`, for a scale and a zero point for each channel."""
def _make_per_tensor_quantized_tensor(input: _Tensor, scale: builtins.float, zero_point: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""The way back from `int_repr`, for one scale and zero point."""
def _sample_dirichlet(input: _Tensor, generator: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""A draw from the Dirichlet distribution for each row of concentrations in `input`."""
def _scaled_mm(input: _Tensor, mat2: _Tensor, scale_a: _Tensor, scale_b: _Tensor, bias: _Tensor | None = ..., scale_result: _Tensor | None = ..., out_dtype: Any = ..., use_fast_accum: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The older form of `nn.functional.scaled_mm`, which tells the recipes from the scales' sizes."""
def _segment_reduce(data: _Tensor, reduce: builtins.str, *, lengths: _Tensor | None = ..., indices: _Tensor | None = ..., offsets: _Tensor | None = ..., axis: builtins.int = ..., unsafe: builtins.bool = ..., initial: Any = ..., out: Any = ...) -> _Tensor:
    r"""The 'sum', 'mean', 'prod', 'max' or 'min' of each segment, starting from `initial`."""
def _shape_as_tensor(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The shape, as a tensor on the CPU."""
def _softmax_backward_data(grad_output: _Tensor, output: _Tensor, dim: builtins.int, input_dtype: Any, *, out: Any = ...) -> _Tensor:
    r"""The gradient of the input of `softmax`, for hand-written backward functions."""
def _standard_gamma(input: _Tensor, generator: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""A draw from the gamma distribution of rate 1 for each shape in `input`, with a gradient for the shape."""
def _standard_gamma_grad(input: _Tensor, output: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The derivative of the gamma draws `output` by their shapes `input`."""
def abs(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The absolute value."""
def abs_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `abs`."""
def absolute(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The absolute value."""
def acos(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse cosine."""
def acos_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `acos`."""
def acosh(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse hyperbolic cosine."""
def acosh_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `acosh`."""
def adaptive_avg_pool1d(input: _Tensor, output_size: Any, *, out: Any = ...) -> _Tensor:
    r"""Average the last 1 dimensions down to `output_size`, with evenly spread windows."""
def adaptive_max_pool1d(input: _Tensor, output_size: Any, *, out: Any = ...) -> builtins.tuple[_Tensor, _Tensor]:
    r"""The maxima of `output_size` windows that cover the last dimension evenly, and their positions."""
def add(input: Any, other: Any, *older: Any, alpha: Any = ..., out: Any = ...) -> _Tensor:
    r"""input + alpha * other."""
def addbmm(input: _Tensor, batch1: _Tensor, batch2: _Tensor, *, beta: Any = ..., alpha: Any = ..., out: Any = ...) -> _Tensor:
    r"""beta * input + alpha * (batch1 @ batch2).sum(0)."""
def addcdiv(input: _Tensor, tensor1: _Tensor, tensor2: _Tensor, *older: Any, value: Any = ..., out: Any = ...) -> _Tensor:
    r"""input + value * tensor1 / tensor2."""
def addcmul(input: _Tensor, tensor1: _Tensor, tensor2: _Tensor, *older: Any, value: Any = ..., out: Any = ...) -> _Tensor:
    r"""input + value * tensor1 * tensor2."""
def addmm(input: _Tensor, mat1: _Tensor, mat2: _Tensor, *, beta: Any = ..., alpha: Any = ..., out: Any = ...) -> _Tensor:
    r"""beta * input + alpha * (mat1 @ mat2)."""
def addmv(input: _Tensor, mat: _Tensor, vec: _Tensor, *, beta: Any = ..., alpha: Any = ..., out: Any = ...) -> _Tensor:
    r"""beta * input + alpha * (mat @ vec)."""
def addmv_(input: _Tensor, mat: _Tensor, vec: _Tensor, *, beta: Any = ..., alpha: Any = ..., out: Any = ...) -> _Tensor:
    r"""The in-place form of `addmv`."""
def addr(input: _Tensor, vec1: _Tensor, vec2: _Tensor, *, beta: Any = ..., alpha: Any = ..., out: Any = ...) -> _Tensor:
    r"""beta * input + alpha * outer(vec1, vec2)."""
def adjoint(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The conjugate, with the last two dimensions swapped."""
def affine_grid_generator(theta: _Tensor, size: Sequence[builtins.int], align_corners: builtins.bool, *, out: Any = ...) -> _Tensor:
    r"""`nn.functional.affine_grid`, with `align_corners` required."""
def alias_copy(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""As `alias`, giving a contiguous copy in place of each view."""
def all(input: _Tensor, dim: Any = ..., keepdim: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""Whether no element is zero. The result is bool, but uint8 for uint8."""
def allclose(input: _Tensor, other: _Tensor, rtol: builtins.float = ..., atol: builtins.float = ..., equal_nan: builtins.bool = ..., *, out: Any = ...) -> builtins.bool:
    r"""Whether `isclose` holds for every element."""
def alpha_dropout(input: _Tensor, p: builtins.float, train: builtins.bool, *, out: Any = ...) -> _Tensor:
    r"""Alpha dropout of elements with probability `p`, if `train`."""
def alpha_dropout_(input: _Tensor, p: builtins.float, train: builtins.bool, *, out: Any = ...) -> _Tensor:
    r"""Alpha dropout of elements with probability `p`, if `train`, in place."""
def amax(input: _Tensor, dim: Any = ..., keepdim: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The largest value over some dimensions, or over all. Ties share the gradient."""
def amin(input: _Tensor, dim: Any = ..., keepdim: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The smallest value over some dimensions, or over all. Ties share the gradient."""
def aminmax(input: _Tensor, *, dim: builtins.int | None = ..., keepdim: builtins.bool = ..., out: Any = ...) -> Any:
    r"""The smallest and the largest value over one dimension, or over all."""
def angle(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The angle in the complex plane; pi for a negative real number."""
def any(input: _Tensor, dim: Any = ..., keepdim: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""Whether some element is not zero. The result is bool, but uint8 for uint8."""
def arange(start: Any = ..., end: Any = ..., step: Any = ..., *, requires_grad: builtins.bool = ..., out: _Tensor | None = ..., **options: Any) -> _Tensor:
    r"""The numbers from `start` up to but without `end`, `step` apart. A single argument is the end."""
def arccos(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse cosine."""
def arccos_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `arccos`."""
def arccosh(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse hyperbolic cosine."""
def arccosh_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `arccosh`."""
def arcsin(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse sine."""
def arcsin_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `arcsin`."""
def arcsinh(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse hyperbolic sine."""
def arcsinh_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `arcsinh`."""
def arctan(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse tangent."""
def arctan2(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The angle of the point (other, input)."""
def arctan_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `arctan`."""
def arctanh(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse hyperbolic tangent."""
def arctanh_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `arctanh`."""
def are_deterministic_algorithms_enabled(*, out: Any = ...) -> builtins.bool:
    r"""The mode that `use_deterministic_algorithms` was given."""
def argmax(input: _Tensor, dim: builtins.int | None = ..., keepdim: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The index of the first largest element along a dimension, or in the flattened tensor."""
def argmin(input: _Tensor, dim: builtins.int | None = ..., keepdim: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The index of the first smallest element along a dimension, or in the flattened tensor."""
def argsort(input: _Tensor, dim: builtins.int = ..., descending: builtins.bool = ..., *, stable: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""The indices that sort a dimension."""
def argwhere(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Where the tensor is not zero: the positions, one row each."""
def as_strided(input: _Tensor, size: Sequence[builtins.int], stride: Sequence[builtins.int], storage_offset: builtins.int | None = ..., *, out: Any = ...) -> _Tensor:
    r"""Any view of the tensor's storage."""
def as_strided_(input: _Tensor, size: Sequence[builtins.int], stride: Sequence[builtins.int], storage_offset: builtins.int | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `as_strided`."""
def as_strided_copy(input: _Tensor, size: Sequence[builtins.int], stride: Sequence[builtins.int], storage_offset: builtins.int | None = ..., *, out: Any = ...) -> _Tensor:
    r"""As `as_strided`, giving a contiguous copy in place of each view."""
def as_strided_scatter(input: _Tensor, src: _Tensor, size: Sequence[builtins.int], stride: Sequence[builtins.int], storage_offset: builtins.int | None = ..., *, out: Any = ...) -> _Tensor:
    r"""A copy, of the whole storage, with `src` at the places of an `as_strided` view."""
def as_tensor(data: Any, dtype: Any = ..., device: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""`data` as a tensor, sharing its memory and keeping its history where the dtype and device allow."""
def asarray(obj: Any, *, dtype: Any = ..., device: Any = ..., copy: builtins.bool | None = ..., requires_grad: builtins.bool | None = ..., out: Any = ...) -> _Tensor:
    r"""A tensor, array, capsule, buffer, number or sequence as a tensor. `copy` forces or forbids a copy."""
def asin(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse sine."""
def asin_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `asin`."""
def asinh(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse hyperbolic sine."""
def asinh_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `asinh`."""
def atan(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse tangent."""
def atan2(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The angle of the point (other, input)."""
def atan_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `atan`."""
def atanh(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse hyperbolic tangent."""
def atanh_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `atanh`."""
def atleast_1d(*tensors: Any, out: Any = ...) -> Any:
    r"""Each tensor, with a scalar as a vector."""
def atleast_2d(*tensors: Any, out: Any = ...) -> Any:
    r"""Each tensor, with a scalar or a vector as a matrix of one row."""
def atleast_3d(*tensors: Any, out: Any = ...) -> Any:
    r"""Each tensor, with a vector in the shape (1, n, 1) and a matrix in the shape (m, n, 1)."""
def autocast_decrement_nesting() -> builtins.int:
    r"""Count one open autocast block less, and return the count."""
def autocast_increment_nesting() -> builtins.int:
    r"""Count one more open autocast block, and return the count."""
def avg_pool1d(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., ceil_mode: builtins.bool = ..., count_include_pad: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The mean of each window along the last dimension."""
def baddbmm(input: _Tensor, batch1: _Tensor, batch2: _Tensor, *, beta: Any = ..., alpha: Any = ..., out: Any = ...) -> _Tensor:
    r"""beta * input + alpha * (batch1 @ batch2)."""
def bartlett_window(window_length: builtins.int, periodic: builtins.bool = ..., **options: Any) -> _Tensor:
    r"""A triangle."""
def batch_norm(input: _Tensor, weight: _Tensor | None, bias: _Tensor | None, running_mean: _Tensor | None, running_var: _Tensor | None, training: builtins.bool, momentum: builtins.float, eps: builtins.float, cudnn_enabled: builtins.bool, *, out: Any = ...) -> _Tensor:
    r"""`nn.functional.batch_norm`, with the parameters before the statistics."""
def batch_norm_backward_elemt(grad_out: _Tensor, input: _Tensor, mean: _Tensor, invstd: _Tensor, weight: _Tensor | None, sum_dy: _Tensor, sum_dy_xmu: _Tensor, count: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The gradient of the input, from the sums of `batch_norm_backward_reduce` over all parts and from their counts."""
def batch_norm_backward_reduce(grad_out: _Tensor, input: _Tensor, mean: _Tensor, invstd: _Tensor, weight: _Tensor | None, input_g: builtins.bool, weight_g: builtins.bool, bias_g: builtins.bool, *, out: Any = ...) -> Any:
    r"""By channel, the sums of the gradient and of its product with the centred input; then the parameters' gradients."""
def batch_norm_elemt(input: _Tensor, weight: _Tensor | None, bias: _Tensor | None, mean: _Tensor, invstd: _Tensor, eps: builtins.float, *, out: Any = ...) -> _Tensor:
    r"""(input - mean) * invstd * weight + bias, with each vector along the channels."""
def batch_norm_gather_stats(input: _Tensor, mean: _Tensor, invstd: _Tensor, running_mean: _Tensor | None, running_var: _Tensor | None, momentum: builtins.float, eps: builtins.float, count: builtins.int, *, out: Any = ...) -> builtins.tuple[_Tensor, _Tensor]:
    r"""`batch_norm_gather_stats_with_counts` for parts that each have `count` values in a channel."""
def batch_norm_gather_stats_with_counts(input: _Tensor, mean: _Tensor, invstd: _Tensor, running_mean: _Tensor | None, running_var: _Tensor | None, momentum: builtins.float, eps: builtins.float, counts: _Tensor, *, out: Any = ...) -> builtins.tuple[_Tensor, _Tensor]:
    r"""`batch_norm_stats` of a whole batch, from a row of them for each part. The running statistics are updated."""
def batch_norm_stats(input: _Tensor, eps: builtins.float, *, out: Any = ...) -> builtins.tuple[_Tensor, _Tensor]:
    r"""The mean and the inverse deviation of each channel, in single precision or more."""
def batch_norm_update_stats(input: _Tensor, running_mean: _Tensor | None, running_var: _Tensor | None, momentum: builtins.float, *, out: Any = ...) -> builtins.tuple[_Tensor, _Tensor]:
    r"""The mean and the biased variance of each channel. The running statistics move towards the batch's."""
def bernoulli(input: _Tensor, p: builtins.float | None = ..., *, generator: Any = ..., out: Any = ...) -> _Tensor:
    r"""Ones with the probabilities in `input`, or with the one probability `p`, and otherwise zeros."""
bfloat16: Any
def bilinear(input1: _Tensor, input2: _Tensor, weight: _Tensor, bias: _Tensor | None = ..., *, out: Any = ...) -> _Tensor:
    r"""input1 @ weight[k] @ input2 + bias[k] for each k, with inputs (*, in1), (*, in2) and a weight (out, in1, in2)."""
def binary_cross_entropy_with_logits(input: _Tensor, target: _Tensor, weight: _Tensor | None = ..., pos_weight: _Tensor | None = ..., reduction: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""`nn.functional.binary_cross_entropy_with_logits`, with a numbered reduction."""
def bincount(input: _Tensor, weights: _Tensor | None = ..., minlength: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""How often each integer from zero up occurs, or the sum of its weights."""
def binomial(count: _Tensor, prob: _Tensor, generator: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The number of successes in `count` trials that each succeed with probability `prob`."""
def bitwise_and(input: Any, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input & other."""
def bitwise_left_shift(input: Any, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input << other."""
def bitwise_not(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""~input."""
def bitwise_or(input: Any, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input | other."""
def bitwise_right_shift(input: Any, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input >> other."""
def bitwise_xor(input: Any, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input ^ other."""
def blackman_window(window_length: builtins.int, periodic: builtins.bool = ..., **options: Any) -> _Tensor:
    r"""Blackman's sum of three cosines."""
def block_diag(*tensors: _Tensor, out: Any = ...) -> _Tensor:
    r"""The matrix with these matrices, rows or scalars along its diagonal, and zeros elsewhere."""
def bmm(input: _Tensor, mat2: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The products of two equally long batches of matrices."""
bool: Any
def broadcast_shapes(*shapes: Any, out: Any = ...) -> Any:
    r"""The shape that all of these broadcast to."""
def broadcast_tensors(*tensors: _Tensor, out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""Views of the tensors, expanded to one shape."""
def broadcast_to(input: _Tensor, *sizes: Any, size: Any = ..., out: Any = ...) -> _Tensor:
    r"""A view in which dimensions of size one repeat to fill a shape."""
def bucketize(input: Any, boundaries: _Tensor, *, out_int32: builtins.bool = ..., right: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""The bucket of each value: `searchsorted` in a vector of boundaries."""
def can_cast(from_: Any, to: Any, *, out: Any = ...) -> builtins.bool:
    r"""Whether a result of one dtype may be written into a tensor of another."""
def cartesian_prod(*tensors: _Tensor, out: Any = ...) -> _Tensor:
    r"""A row for each way to take one element from every vector. A single vector stays as it is."""
def cat(tensors: Sequence[_Tensor], dim: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""Join tensors along a dimension. Tensors of shape (0,) are passed over."""
def ccol_indices_copy(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A copy of the `ccol_indices()` of a sparse tensor."""
def cdist(x1: _Tensor, x2: _Tensor, p: builtins.float = ..., compute_mode: builtins.str = ..., *, out: Any = ...) -> _Tensor:
    r"""The p-norm distance from each row of `x1` (*, P, M) to each row of `x2` (*, R, M), as (*, P, R)."""
cdouble: Any
def ceil(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Round up."""
def ceil_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `ceil`."""
def celu(input: _Tensor, alpha: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""`input` where it is positive, and alpha * (exp(input / alpha) - 1) elsewhere."""
def celu_(input: _Tensor, alpha: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `celu`."""
cfloat: Any
def chain_matmul(*matrices: _Tensor, out: _Tensor | None = ...) -> _Tensor:
    r"""The product of several matrices, in the cheapest order."""
chalf: Any
def channel_shuffle(input: _Tensor, groups: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""Cut the channels of (batch, channels, ...) into groups, and take one from each in turn."""
channels_last: Any
channels_last_3d: Any
def cholesky(input: _Tensor, upper: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The older spelling of `linalg.cholesky`."""
def cholesky_inverse(input: _Tensor, upper: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The inverse of a matrix, given its Cholesky factor."""
def cholesky_solve(input: _Tensor, input2: _Tensor, upper: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""Solve A @ X = input, given the Cholesky factor `input2` of A."""
def choose_qparams_optimized(input: _Tensor, numel: builtins.int, n_bins: builtins.int, ratio: builtins.float, bit_width: builtins.int, *, out: Any = ...) -> builtins.tuple[_Tensor, _Tensor]:
    r"""The upper and the lower end of a range in which the first `numel` elements lose little by quantization."""
def chunk(input: _Tensor, chunks: builtins.int, dim: builtins.int = ..., *, out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""Views of at most `chunks` pieces of equal size; the last may be smaller."""
def clamp(input: _Tensor, min: Any = ..., max: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""Each element, brought within [min, max]. Either bound may be a number, a tensor or None."""
def clamp_(input: _Tensor, min: Any = ..., max: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `clamp`."""
def clamp_max(input: _Tensor, max: Any, *, out: Any = ...) -> _Tensor:
    r"""Each element, lowered to at most `max`."""
def clamp_max_(input: _Tensor, max: Any, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `clamp_max`."""
def clamp_min(input: _Tensor, min: Any, *, out: Any = ...) -> _Tensor:
    r"""Each element, raised to at least `min`."""
def clamp_min_(input: _Tensor, min: Any, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `clamp_min`."""
def classproperty(func: Any) -> Any:
    r"""A decorator for a property that is computed from the class, and can be read on it."""
def clear_autocast_cache() -> None:
    r"""Nothing to do."""
def clip(input: _Tensor, min: Any = ..., max: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""Each element, brought within [min, max]. Either bound may be a number, a tensor or None."""
def clip_(input: _Tensor, min: Any = ..., max: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `clip`."""
def clone(input: _Tensor, *, memory_format: Any = ..., out: Any = ...) -> _Tensor:
    r"""A copy with its own storage."""
def col_indices_copy(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A copy of the `col_indices()` of a sparse tensor."""
def column_stack(tensors: Sequence[_Tensor], *, out: Any = ...) -> _Tensor:
    r"""Join along the second dimension, with vectors as columns."""
def combinations(input: _Tensor, r: builtins.int = ..., with_replacement: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""A row for each way to choose `r` elements of a vector."""
def complex(real: _Tensor, imag: _Tensor, *, out: _Tensor | None = ...) -> _Tensor:
    r"""real + imag * i."""
complex128: Any
complex32: Any
complex64: Any
def concat(tensors: Sequence[_Tensor], dim: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""Join tensors along a dimension. Tensors of shape (0,) are passed over."""
def concatenate(tensors: Sequence[_Tensor], dim: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""Join tensors along a dimension. Tensors of shape (0,) are passed over."""
def cond(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ..., *, out: Any = ...) -> Any:
    r"""The result of one of two functions on the operands."""
def conj(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A view that shows the complex conjugate; a real tensor itself."""
def conj_physical(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The complex conjugate; a real tensor itself."""
def conj_physical_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `conj_physical`."""
def constant_pad_nd(input: _Tensor, pad: Sequence[builtins.int], value: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""Pad with `value`. `pad` has (before, after) for the last dimension first, and a negative width cuts."""
contiguous_format: Any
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
def convolution(input: _Tensor, weight: _Tensor, bias: _Tensor | None, stride: Any, padding: Any, dilation: Any, transposed: builtins.bool, output_padding: Any, groups: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""A convolution or its transpose, on a batch with as many spatial dimensions as the weight."""
def copysign(input: _Tensor, other: Any, *, out: Any = ...) -> _Tensor:
    r"""The size of `input` with the sign of `other`."""
def corrcoef(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Pearson's correlation coefficient for each pair of rows."""
def cos(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The cosine."""
def cos_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `cos`."""
def cosh(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The hyperbolic cosine."""
def cosh_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `cosh`."""
def cosine_embedding_loss(input1: _Tensor, input2: _Tensor, target: _Tensor, margin: builtins.float = ..., reduction: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""`nn.functional.cosine_embedding_loss`, with a numbered reduction."""
def cosine_similarity(x1: _Tensor, x2: _Tensor, dim: builtins.int = ..., eps: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The cosine of the angle between vectors along a dimension. A norm below `eps` counts as `eps`."""
def count_nonzero(input: _Tensor, dim: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The number of elements that are not zero."""
def cov(input: _Tensor, *, correction: builtins.int = ..., fweights: _Tensor | None = ..., aweights: _Tensor | None = ..., out: Any = ...) -> _Tensor:
    r"""The covariance matrix of the rows. `fweights` count each column so many times, and `aweights` weigh it."""
def cross(input: _Tensor, other: _Tensor, dim: builtins.int | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The cross products of the 3-vectors along a dimension, by default the first of length 3."""
def crow_indices_copy(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A copy of the `crow_indices()` of a sparse tensor."""
def ctc_loss(log_probs: _Tensor, targets: _Tensor, input_lengths: Any, target_lengths: Any, blank: builtins.int = ..., reduction: builtins.int = ..., zero_infinity: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""`nn.functional.ctc_loss`, with a numbered reduction."""
def cummax(input: _Tensor, dim: builtins.int, *, out: Any = ...) -> Any:
    r"""The largest element so far, and the last index at which it stood."""
def cummin(input: _Tensor, dim: builtins.int, *, out: Any = ...) -> Any:
    r"""The smallest element so far, and the last index at which it stood."""
def cumprod(input: _Tensor, dim: builtins.int, *, dtype: Any = ..., out: Any = ...) -> _Tensor:
    r"""The running product. Integers and bools multiply as int64."""
def cumsum(input: _Tensor, dim: builtins.int, *, dtype: Any = ..., out: Any = ...) -> _Tensor:
    r"""The running sum. Integers and bools add up as int64."""
def cumulative_trapezoid(y: _Tensor, x: _Tensor | None = ..., *, dx: Any = ..., dim: builtins.int = ..., out: Any = ...) -> _Tensor:
    r"""The `trapezoid` integral up to each point after the first."""
default_generator: Any
def deg2rad(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Degrees as radians."""
def deg2rad_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `deg2rad`."""
def dequantize(input: Any, *, out: Any = ...) -> Any:
    r"""The float32 numbers that a quantized tensor stands for, or that any other holds. It also takes a list."""
def det(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The determinant of each matrix."""
def detach(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The same view of the same storage, without history."""
def detach_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Drop the tensor's history."""
def detach_copy(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""As `detach`, giving a contiguous copy in place of each view."""
from torchshim._tensor.devices import device as device
def diag(input: _Tensor, diagonal: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""The matrix with a vector on a diagonal, or a copy of a matrix's diagonal."""
def diag_embed(input: _Tensor, offset: builtins.int = ..., dim1: builtins.int = ..., dim2: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""Square matrices in two dimensions, with the last dimension of `input` on a diagonal and zeros elsewhere."""
def diagflat(input: _Tensor, offset: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""The matrix with all the elements of `input` on a diagonal."""
def diagonal(input: _Tensor, offset: builtins.int = ..., dim1: builtins.int = ..., dim2: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""A view of a diagonal of two dimensions, as the last dimension."""
def diagonal_copy(input: _Tensor, offset: builtins.int = ..., dim1: builtins.int = ..., dim2: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""As `diagonal`, giving a contiguous copy in place of each view."""
def diagonal_scatter(input: _Tensor, src: _Tensor, offset: builtins.int = ..., dim1: builtins.int = ..., dim2: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""A copy with `src` on a diagonal."""
def diff(input: _Tensor, n: builtins.int = ..., dim: builtins.int = ..., prepend: _Tensor | None = ..., append: _Tensor | None = ..., *, out: Any = ...) -> _Tensor:
    r"""Each element less the one before it, `n` times over. For bools, whether the two differ."""
def digamma(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The derivative of `lgamma`."""
def dist(input: _Tensor, other: _Tensor, p: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""The p-norm of input - other."""
def div(input: Any, other: Any, *, rounding_mode: builtins.str | None = ..., out: Any = ...) -> _Tensor:
    r"""input / other: as it is, rounded towards zero ('trunc') or rounded down ('floor')."""
def divide(input: Any, other: Any, *, rounding_mode: builtins.str | None = ..., out: Any = ...) -> _Tensor:
    r"""input / other: as it is, rounded towards zero ('trunc') or rounded down ('floor')."""
def dot(input: _Tensor, tensor: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The sum of the products of two vectors' elements."""
double: Any
def dropout(input: _Tensor, p: builtins.float, train: builtins.bool, *, out: Any = ...) -> _Tensor:
    r"""Dropout of elements with probability `p`, if `train`."""
def dropout_(input: _Tensor, p: builtins.float, train: builtins.bool, *, out: Any = ...) -> _Tensor:
    r"""Dropout of elements with probability `p`, if `train`, in place."""
def dsmm(input: _Tensor, mat2: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The old name of `mm` for a sparse matrix."""
def dsplit(input: _Tensor, indices_or_sections: Any = ..., *, sections: builtins.int | None = ..., indices: Sequence[builtins.int] | None = ..., out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""`tensor_split` along the third dimension. A number of pieces must divide the size."""
def dstack(tensors: Sequence[_Tensor], *, out: Any = ...) -> _Tensor:
    r"""Join along the third dimension, after `atleast_3d`."""
from torchshim._tensor.dtypes import dtype as dtype
e: Any
def einsum(*args: Any, out: Any = ...) -> _Tensor:
    r"""Multiply tensors and sum over the subscripts that the output lacks."""
def embedding(weight: _Tensor, indices: _Tensor, padding_idx: builtins.int = ..., scale_grad_by_freq: builtins.bool = ..., sparse: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The rows `indices` of `weight`. The row `padding_idx`, unless it is negative, gets no gradient."""
def embedding_bag(weight: _Tensor, indices: _Tensor, offsets: _Tensor, scale_grad_by_freq: builtins.bool = ..., mode: builtins.int = ..., sparse: builtins.bool = ..., per_sample_weights: _Tensor | None = ..., include_last_offset: builtins.bool = ..., padding_idx: builtins.int | None = ..., *, out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""Sums (mode 0), means (1) or maxima (2) of bags; the bag of each id; their sizes; and the ids of the maxima."""
def embedding_renorm_(input: _Tensor, indices: _Tensor, max_norm: builtins.float, norm_type: builtins.float, *, out: Any = ...) -> _Tensor:
    r"""Scale down, in place, those of the rows `indices` whose norm exceeds `max_norm`."""
def empty(*sizes: Any, size: Any = ..., requires_grad: builtins.bool = ..., out: _Tensor | None = ..., **options: Any) -> _Tensor:
    r"""A tensor of elements that are yet to be set."""
def empty_like(input: _Tensor, *, requires_grad: builtins.bool = ..., memory_format: Any = ..., **options: Any) -> _Tensor:
    r"""A tensor of elements that are yet to be set, by default with the shape, dtype, device and strides of `input`."""
def empty_permuted(size: Sequence[builtins.int], physical_layout: Sequence[builtins.int], **options: Any) -> _Tensor:
    r"""A dense tensor whose dimensions lie in memory in the given order, outermost first."""
def empty_quantized(size: Sequence[builtins.int], qtensor: _Tensor, *, dtype: Any = ..., device: Any = ..., **options: Any) -> _Tensor:
    r"""A tensor whose codes are yet to be set, with the scales and zero points of another."""
def empty_strided(size: Sequence[builtins.int], stride: Sequence[builtins.int], **options: Any) -> _Tensor:
    r"""A tensor with these strides, whose elements are yet to be set."""
from torchshim._tensor.grad_mode import enable_grad as enable_grad
def eq(input: _Tensor, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input == other."""
def equal(input: _Tensor, other: _Tensor, *, out: Any = ...) -> builtins.bool:
    r"""Whether two tensors have the same shape and elements."""
def erf(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The error function."""
def erf_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `erf`."""
def erfc(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""1 - erf(input), accurate for large inputs."""
def erfc_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `erfc`."""
def erfinv(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse of the error function."""
def exp(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""e ** input."""
def exp2(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""2 ** input."""
def exp2_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `exp2`."""
def exp_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `exp`."""
def expand_copy(input: _Tensor, *sizes: Any, size: Any = ..., out: Any = ...) -> _Tensor:
    r"""As `expand`, giving a contiguous copy in place of each view."""
def expm1(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""exp(input) - 1, accurate near zero."""
def expm1_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `expm1`."""
def eye(n: builtins.int, m: builtins.int | None = ..., *, requires_grad: builtins.bool = ..., out: _Tensor | None = ..., **options: Any) -> _Tensor:
    r"""The identity matrix, with `n` rows and `m` columns, by default `n`."""
def fake_quantize_per_channel_affine(input: _Tensor, scale: _Tensor, zero_point: _Tensor, axis: builtins.int, quant_min: builtins.int, quant_max: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""As `fake_quantize_per_tensor_affine`, with a scale and a zero point for each index of an axis."""
def fake_quantize_per_tensor_affine(input: _Tensor, scale: Any, zero_point: Any, quant_min: builtins.int, quant_max: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""The numbers after quantizing and dequantizing. The gradient passes where the code lies within the limits."""
def feature_alpha_dropout(input: _Tensor, p: builtins.float, train: builtins.bool, *, out: Any = ...) -> _Tensor:
    r"""Alpha dropout of channels with probability `p`, if `train`."""
def feature_alpha_dropout_(input: _Tensor, p: builtins.float, train: builtins.bool, *, out: Any = ...) -> _Tensor:
    r"""Alpha dropout of channels with probability `p`, if `train`, in place."""
def feature_dropout(input: _Tensor, p: builtins.float, train: builtins.bool, *, out: Any = ...) -> _Tensor:
    r"""Dropout of channels with probability `p`, if `train`."""
def feature_dropout_(input: _Tensor, p: builtins.float, train: builtins.bool, *, out: Any = ...) -> _Tensor:
    r"""Dropout of channels with probability `p`, if `train`, in place."""
def fill(input: _Tensor, value: Any, *, out: Any = ...) -> _Tensor:
    r"""A copy with every element set to a number, or to the value of a 0-d tensor."""
def fill_(input: _Tensor, value: Any, *, out: Any = ...) -> _Tensor:
    r"""Set every element to a number, or to the value of a 0-d tensor."""
from torchshim._tensor.type_info import finfo as finfo
def fix(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Round towards zero."""
def fix_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `fix`."""
def flatten(input: _Tensor, start_dim: builtins.int = ..., end_dim: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""Merge the dimensions from `start_dim` to `end_dim` into one."""
def flip(input: _Tensor, *axes: Any, dims: Any = ..., out: Any = ...) -> _Tensor:
    r"""A copy with some dimensions reversed."""
def fliplr(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A copy with the second dimension reversed."""
def flipud(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A copy with the first dimension reversed."""
float: Any
float16: Any
float32: Any
float64: Any
float8_e4m3fn: Any
float8_e4m3fnuz: Any
float8_e5m2: Any
float8_e5m2fnuz: Any
float8_e8m0fnu: Any
def float_power(input: Any, exponent: Any, *, out: Any = ...) -> _Tensor:
    r"""input ** exponent, in double precision."""
def floor(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Round down."""
def floor_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `floor`."""
def floor_divide(input: Any, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input / other, rounded down."""
def fmax(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The larger of two elements, passing over NaN."""
def fmin(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The smaller of two elements, passing over NaN."""
def fmod(input: _Tensor, other: Any, *, out: Any = ...) -> _Tensor:
    r"""The remainder with the sign of `input`, as in C."""
def frac(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""What rounding towards zero takes away."""
def frac_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `frac`."""
def frexp(input: _Tensor, *, out: Any = ...) -> Any:
    r"""The mantissa, of a size in [0.5, 1), and the power of two that make up each element."""
def frobenius_norm(input: _Tensor, dim: Any, keepdim: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The older spelling of `norm(input, 'fro', dim, keepdim)`."""
def from_dlpack(ext_tensor: Any, *, device: Any = ..., copy: builtins.bool | None = ...) -> _Tensor:
    r"""A tensor on the memory of an object with `__dlpack__`, or of a DLPack capsule."""
def from_file(filename: Any, shared: builtins.bool | None = ..., size: builtins.int | None = ..., *, requires_grad: builtins.bool = ..., **options: Any) -> _Tensor:
    r"""A vector on the first `size` elements of a file, mapped into memory. Writes reach the file only if `shared`."""
def from_jax(array: Any, *, out: Any = ...) -> _Tensor:
    r"""A tensor with the contents of a JAX array, which is not copied. Writes to the tensor leave the array as it is."""
def from_numpy(ndarray: Any, *, out: Any = ...) -> _Tensor:
    r"""A tensor that shares a NumPy array's memory."""
def frombuffer(buffer: Any, *, dtype: Any, count: builtins.int = ..., offset: builtins.int = ..., requires_grad: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""A vector on the memory of a Python buffer: `count` elements, or all, after `offset` bytes."""
def full(size: Sequence[builtins.int], fill_value: Any, *, requires_grad: builtins.bool = ..., out: _Tensor | None = ..., **options: Any) -> _Tensor:
    r"""A tensor with one value everywhere, by default of that value's dtype."""
def full_like(input: _Tensor, fill_value: Any, *, requires_grad: builtins.bool = ..., memory_format: Any = ..., **options: Any) -> _Tensor:
    r"""A tensor with one value everywhere, by default with the shape, dtype, device and strides of `input`."""
def fused_moving_avg_obs_fake_quant(input: _Tensor, observer_on: _Tensor, fake_quant_on: _Tensor, running_min: _Tensor, running_max: _Tensor, scale: _Tensor, zero_point: _Tensor, averaging_const: builtins.float, quant_min: builtins.int, quant_max: builtins.int, ch_axis: builtins.int, per_row_fake_quant: builtins.bool = ..., symmetric_quant: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""Move a running range towards the input's, choose a scale and a zero point for it, and fake-quantize with them."""
def gather(input: _Tensor, dim: builtins.int, index: _Tensor, *, sparse_grad: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""For each element of `index`, the element of `input` at the same place but with that index along `dim`."""
def gcd(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The greatest common divisor."""
def gcd_(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `gcd`."""
def ge(input: _Tensor, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input >= other."""
def geqrf(input: _Tensor, *, out: Any = ...) -> Any:
    r"""The QR factorisation as LAPACK packs it: R, the reflectors below it, and their scales. It has no gradient."""
def ger(input: _Tensor, vec2: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The matrix of the products of each element of one vector with each of another."""
def get_autocast_cpu_dtype() -> Any:
    r"""`get_autocast_dtype` for 'cpu'."""
def get_autocast_dtype(device_type: builtins.str) -> Any:
    r"""The narrow dtype of autocast on a type of device."""
def get_autocast_gpu_dtype() -> Any:
    r"""The narrow dtype of autocast on accelerators."""
def get_autocast_ipu_dtype() -> Any:
    r"""`get_autocast_dtype` for 'ipu'."""
def get_autocast_xla_dtype() -> Any:
    r"""`get_autocast_dtype` for 'xla'."""
def get_default_device(*, out: Any = ...) -> Any:
    r"""Where new tensors go."""
def get_default_dtype(*, out: Any = ...) -> Any:
    r"""The dtype that Python floats and new floating tensors get."""
def get_deterministic_debug_mode(*, out: Any = ...) -> builtins.int:
    r"""The deterministic mode as a number: 0 for off, 1 for warning and 2 for raising."""
def get_device(input: _Tensor, *, out: Any = ...) -> builtins.int:
    r"""The index of the tensor's accelerator, or -1."""
def get_device_module(device: Any = ..., *, out: Any = ...) -> Any:
    r"""`torch.cuda` or `torch.cpu`, for a device or else for the accelerator if there is one."""
def get_file_path(*path_components: builtins.str) -> builtins.str:
    r"""A path below the folder that the package is installed in."""
def get_float32_matmul_precision(*, out: Any = ...) -> builtins.str:
    r"""What `set_float32_matmul_precision` was given."""
def get_num_interop_threads(*, out: Any = ...) -> builtins.int:
    r"""What `set_num_interop_threads` was given, or else the number of cores."""
def get_num_threads(*, out: Any = ...) -> builtins.int:
    r"""What `set_num_threads` was given, or else the number of cores."""
def get_rng_state(*, out: Any = ...) -> _Tensor:
    r"""The state of the CPU's default stream."""
def gradient(input: _Tensor, *, spacing: Any = ..., dim: Any = ..., edge_order: builtins.int = ..., out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""The estimated derivative along each dimension. `spacing` is a step, or a step or coordinates for each."""
def greater(input: _Tensor, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input > other."""
def greater_equal(input: _Tensor, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input >= other."""
def grid_sampler(input: _Tensor, grid: _Tensor, interpolation_mode: builtins.int, padding_mode: builtins.int, align_corners: builtins.bool, *, out: Any = ...) -> _Tensor:
    r"""`nn.functional.grid_sample`, with its two modes given by number."""
def grid_sampler_2d(input: _Tensor, grid: _Tensor, interpolation_mode: builtins.int, padding_mode: builtins.int, align_corners: builtins.bool, *, out: Any = ...) -> _Tensor:
    r"""`nn.functional.grid_sample`, with its two modes given by number."""
def grid_sampler_3d(input: _Tensor, grid: _Tensor, interpolation_mode: builtins.int, padding_mode: builtins.int, align_corners: builtins.bool, *, out: Any = ...) -> _Tensor:
    r"""`nn.functional.grid_sample`, with its two modes given by number."""
def group_norm(input: _Tensor, num_groups: builtins.int, weight: _Tensor | None = ..., bias: _Tensor | None = ..., eps: Any = ..., cudnn_enabled: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""`nn.functional.group_norm`, which here also takes a single value for each group."""
def gru(*args: Any, **kwargs: Any) -> builtins.tuple[_Tensor, ...]:
    r"""The outputs and the final state of a GRU."""
def gru_cell(input: _Tensor, hx: Any, w_ih: _Tensor, w_hh: _Tensor, b_ih: _Tensor | None = ..., b_hh: _Tensor | None = ..., *, out: Any = ...) -> Any:
    r"""The state of a GRU after one step on an input (N, features)."""
def gt(input: _Tensor, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input > other."""
half: Any
def hamming_window(window_length: builtins.int, periodic: builtins.bool = ..., alpha: builtins.float = ..., beta: builtins.float = ..., **options: Any) -> _Tensor:
    r"""`alpha` less `beta` times one period of a cosine."""
def hann_window(window_length: builtins.int, periodic: builtins.bool = ..., **options: Any) -> _Tensor:
    r"""A raised cosine. A periodic window is the symmetric one that is one longer, without its last element."""
def hardshrink(input: _Tensor, lambd: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""`input`, with zeros where its magnitude is at most `lambd`."""
has_lapack: Any
has_mkl: Any
has_openmp: Any
has_spectral: Any
def hash_tensor(input: _Tensor, dim: Any = ..., *, keepdim: builtins.bool = ..., mode: builtins.int = ..., out: Any = ...) -> _Tensor:
    r"""The exclusive or of the elements' bits, each widened to float64 or int64, over some dimensions or over all."""
def heaviside(input: _Tensor, values: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""0 below zero, `values` at zero and 1 above."""
def hinge_embedding_loss(input: _Tensor, target: _Tensor, margin: builtins.float = ..., reduction: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""`nn.functional.hinge_embedding_loss`, with a numbered reduction."""
def histc(input: _Tensor, bins: builtins.int = ..., min: Any = ..., max: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The counts in equal bins from `min` to `max`, or over the elements' own range if the two are equal."""
def histogram(input: _Tensor, bins: Any = ..., *, range: Sequence[builtins.float] | None = ..., weight: _Tensor | None = ..., density: builtins.bool = ..., out: Any = ...) -> Any:
    r"""The counts, or summed weights, in a number of equal bins or between given edges; and the edges."""
def histogramdd(input: _Tensor, bins: Any, range: Sequence[builtins.float] | None = ..., weight: _Tensor | None = ..., density: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The `histogram` of points whose coordinates lie along the last dimension."""
def hsmm(mat1: _Tensor, mat2: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The product of a COO and a dense matrix, as a COO tensor of the rows that have an entry."""
def hsplit(input: _Tensor, indices_or_sections: Any = ..., *, sections: builtins.int | None = ..., indices: Sequence[builtins.int] | None = ..., out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""`tensor_split` along the second dimension, or a vector's only one. A number of pieces must divide the size."""
def hspmm(mat1: _Tensor, mat2: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The product of a COO and a dense matrix, as a COO tensor of the rows that have an entry."""
def hstack(tensors: Sequence[_Tensor], *, out: Any = ...) -> _Tensor:
    r"""Join along the second dimension, or vectors along their only one."""
def hypot(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""sqrt(input ** 2 + other ** 2), without overflow."""
def i0(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The modified Bessel function I0 (first kind, order 0)."""
def i0_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `i0`."""
def igamma(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The regularized lower incomplete gamma function."""
def igammac(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The regularized upper incomplete gamma function."""
from torchshim._tensor.type_info import iinfo as iinfo
def imag(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A view of the imaginary parts."""
def index_add(input: _Tensor, dim: builtins.int, index: _Tensor, source: _Tensor, *, alpha: Any = ..., out: Any = ...) -> _Tensor:
    r"""A copy with the slices of `source`, times `alpha`, added at some indices of a dimension."""
def index_copy(input: _Tensor, dim: builtins.int, index: _Tensor, source: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A copy with the slices of `source` written at some indices of a dimension."""
def index_fill(input: _Tensor, dim: builtins.int, index: _Tensor, value: Any, *, out: Any = ...) -> _Tensor:
    r"""A copy with one value throughout the slices at some indices of a dimension."""
def index_put(input: _Tensor, indices: Sequence[_Tensor], values: _Tensor, accumulate: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""A copy with `values` written at, or added to, the places that the index tensors give."""
def index_put_(input: _Tensor, indices: Sequence[_Tensor], values: _Tensor, accumulate: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `index_put`."""
def index_reduce(input: _Tensor, dim: builtins.int, index: _Tensor, source: _Tensor, reduce: builtins.str, *, include_self: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""As `index_add`, combining by 'prod', 'mean', 'amax' or 'amin', with or without the old elements."""
def index_select(input: _Tensor, dim: builtins.int, index: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The slices at some indices of a dimension."""
def indices_copy(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A copy of the `indices()` of a sparse tensor."""
inf: Any
from torchshim._tensor.grad_mode import inference_mode as inference_mode
def initial_seed(*, out: Any = ...) -> builtins.int:
    r"""The seed that the CPU's default stream started from."""
def inner(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Contract the last dimensions of two tensors. With a 0-d tensor it is the plain product."""
def instance_norm(input: _Tensor, weight: _Tensor | None, bias: _Tensor | None, running_mean: _Tensor | None, running_var: _Tensor | None, use_input_stats: builtins.bool, momentum: builtins.float, eps: builtins.float, cudnn_enabled: builtins.bool, *, out: Any = ...) -> _Tensor:
    r"""`nn.functional.instance_norm`, with the parameters before the statistics."""
int: Any
int16: Any
int32: Any
int64: Any
int8: Any
def int_repr(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A copy of the codes of a quantized tensor. Those of less than a byte come packed in a vector."""
def inverse(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The inverse of each matrix."""
def is_anomaly_check_nan_enabled(*, out: Any = ...) -> builtins.bool:
    r"""Whether anomaly detection, when it is on, looks for NaN."""
def is_anomaly_enabled(*, out: Any = ...) -> builtins.bool:
    r"""Whether anomaly detection is on."""
def is_autocast_cache_enabled() -> builtins.bool:
    r"""What `set_autocast_cache_enabled` was last given."""
def is_autocast_cpu_enabled() -> builtins.bool:
    r"""`is_autocast_enabled` for 'cpu'."""
def is_autocast_enabled(device_type: builtins.str = ...) -> builtins.bool:
    r"""Whether autocast is on for a type of device."""
def is_autocast_ipu_enabled() -> builtins.bool:
    r"""`is_autocast_enabled` for 'ipu'."""
def is_autocast_xla_enabled() -> builtins.bool:
    r"""`is_autocast_enabled` for 'xla'."""
def is_complex(input: _Tensor, *, out: Any = ...) -> builtins.bool:
    r"""Whether the dtype is a complex one."""
def is_conj(input: _Tensor, *, out: Any = ...) -> builtins.bool:
    r"""Whether the tensor shows the conjugates of what its memory holds."""
def is_deterministic_algorithms_warn_only_enabled(*, out: Any = ...) -> builtins.bool:
    r"""The `warn_only` that `use_deterministic_algorithms` was given."""
def is_distributed(input: _Tensor, *, out: Any = ...) -> builtins.bool:
    r"""False, as in PyTorch, where no type of tensor answers otherwise."""
def is_floating_point(input: _Tensor, *, out: Any = ...) -> builtins.bool:
    r"""Whether the dtype is a real floating one."""
def is_grad_enabled() -> builtins.bool:
    r"""Whether this thread records on the tape."""
def is_inference(input: _Tensor, *, out: Any = ...) -> builtins.bool:
    r"""Whether the tensor is barred from autograd."""
def is_inference_mode_enabled() -> builtins.bool:
    r"""Whether this thread is inside `inference_mode`."""
def is_neg(input: _Tensor, *, out: Any = ...) -> builtins.bool:
    r"""Whether the tensor shows the negatives of what its memory holds, as the `imag` of a conjugated view does."""
def is_nonzero(input: _Tensor, *, out: Any = ...) -> builtins.bool:
    r"""Whether the only element is not zero."""
def is_same_size(input: _Tensor, other: _Tensor, *, out: Any = ...) -> builtins.bool:
    r"""Whether two tensors have one shape."""
def is_signed(input: _Tensor, *, out: Any = ...) -> builtins.bool:
    r"""Whether the dtype has negative numbers."""
def is_storage(obj: Any, /, *, out: Any = ...) -> builtins.bool:
    r"""Whether `obj` is a storage."""
def is_tensor(obj: Any, /, *, out: Any = ...) -> builtins.bool:
    r"""Whether `obj` is a tensor."""
def isclose(input: _Tensor, other: _Tensor, rtol: builtins.float = ..., atol: builtins.float = ..., equal_nan: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""Where |input - other| <= atol + rtol * |other|."""
def isfinite(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Which elements are neither NaN nor infinite."""
def isin(elements: Any, test_elements: Any, *, assume_unique: builtins.bool = ..., invert: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""Whether each element is among `test_elements`."""
def isinf(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Which elements are infinite."""
def isnan(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Which elements are NaN."""
def isneginf(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Which elements are minus infinity."""
def isposinf(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Which elements are plus infinity."""
def isreal(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Which elements are without an imaginary part."""
def istft(input: _Tensor, n_fft: builtins.int, hop_length: builtins.int | None = ..., win_length: builtins.int | None = ..., window: _Tensor | None = ..., center: builtins.bool = ..., normalized: builtins.bool = ..., onesided: builtins.bool | None = ..., length: builtins.int | None = ..., return_complex: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The signal whose `stft` is nearest to the input (*, frequencies, frames), cut or padded to `length`."""
jagged: Any
def kaiser_window(window_length: builtins.int, periodic: builtins.bool = ..., beta: builtins.float = ..., **options: Any) -> _Tensor:
    r"""Kaiser's window, which narrows as `beta` grows."""
def kl_div(input: _Tensor, target: _Tensor, reduction: builtins.int = ..., *, log_target: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""`nn.functional.kl_div`, with a numbered reduction."""
def kron(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The Kronecker product: a copy of `other` for each element of `input`, scaled by it."""
def kthvalue(input: _Tensor, k: builtins.int, dim: builtins.int = ..., keepdim: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The `k`-th smallest element along a dimension, counting from one, and its index."""
def layer_norm(input: _Tensor, normalized_shape: Sequence[builtins.int], weight: _Tensor | None = ..., bias: _Tensor | None = ..., eps: builtins.float = ..., cudnn_enable: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The same as `nn.functional.layer_norm`."""
from torchshim._tensor.layouts import layout as layout
def lcm(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The least common multiple."""
def lcm_(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `lcm`."""
def ldexp(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""input * 2 ** other."""
def ldexp_(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `ldexp`."""
def le(input: _Tensor, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input <= other."""
legacy_contiguous_format: Any
def lerp(input: _Tensor, end: _Tensor, weight: Any, *, out: Any = ...) -> _Tensor:
    r"""input + weight * (end - input)."""
def less(input: _Tensor, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input < other."""
def less_equal(input: _Tensor, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input <= other."""
def lgamma(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""log |gamma(input)|."""
def linspace(start: Any, end: Any, steps: builtins.int, *, requires_grad: builtins.bool = ..., out: _Tensor | None = ..., **options: Any) -> _Tensor:
    r"""`steps` evenly spaced numbers from `start` to `end`, both included."""
def lobpcg(A: _Tensor, k: builtins.int | None = ..., B: _Tensor | None = ..., X: _Tensor | None = ..., n: builtins.int | None = ..., iK: _Tensor | None = ..., niter: builtins.int | None = ..., tol: builtins.float | None = ..., largest: builtins.bool | None = ..., method: builtins.str | None = ..., tracker: None = ..., ortho_iparams: Any = ..., ortho_fparams: Any = ..., ortho_bparams: Any = ..., *, out: Any = ...) -> builtins.tuple[_Tensor, _Tensor]:
    r"""The k largest, or else smallest, eigenvalues of A x = value * B x and their vectors. A and B may be sparse."""
def log(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The natural logarithm."""
def log10(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The logarithm to base 10."""
def log10_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `log10`."""
def log1p(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""log(1 + input), accurate near zero."""
def log1p_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `log1p`."""
def log2(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The logarithm to base 2."""
def log2_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `log2`."""
def log_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `log`."""
def log_softmax(input: _Tensor, dim: builtins.int, dtype: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The logarithm of `softmax`, without its underflow."""
def logaddexp(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""log(exp(input) + exp(other)), without overflow."""
def logaddexp2(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""log2(2 ** input + 2 ** other), without overflow."""
def logcumsumexp(input: _Tensor, dim: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""log(cumsum(exp(input))), without overflow."""
def logdet(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The logarithm of each determinant; NaN where a real determinant is negative."""
def logical_and(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Where both elements are other than zero."""
def logical_not(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Where the element is zero."""
def logical_or(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Where at least one element is other than zero."""
def logical_xor(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Where exactly one element is other than zero."""
def logit(input: _Tensor, eps: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The inverse of `sigmoid`. With `eps` the input is first brought within [eps, 1 - eps]."""
def logit_(input: _Tensor, eps: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `logit`."""
def logspace(start: Any, end: Any, steps: builtins.int, base: builtins.float = ..., *, requires_grad: builtins.bool = ..., out: _Tensor | None = ..., **options: Any) -> _Tensor:
    r"""`base` to the power of `steps` evenly spaced numbers from `start` to `end`."""
def logsumexp(input: _Tensor, dim: Any, keepdim: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""log(sum(exp(input))) over some dimensions, without overflow."""
long: Any
def lstm(*args: Any, **kwargs: Any) -> builtins.tuple[_Tensor, ...]:
    r"""The outputs and the final state of an LSTM."""
def lstm_cell(input: _Tensor, hx: Any, w_ih: _Tensor, w_hh: _Tensor, b_ih: _Tensor | None = ..., b_hh: _Tensor | None = ..., *, out: Any = ...) -> Any:
    r"""The state of an LSTM after one step on an input (N, features)."""
def lt(input: _Tensor, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input < other."""
def lu(A: _Tensor, pivot: builtins.bool = ..., get_infos: builtins.bool = ..., out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""The older spelling of `linalg.lu_factor`, or with `get_infos` of `linalg.lu_factor_ex`."""
def lu_solve(input: _Tensor, LU_data: _Tensor, LU_pivots: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The older spelling of `linalg.lu_solve`, with the right-hand side first."""
def lu_unpack(LU_data: _Tensor, LU_pivots: _Tensor, unpack_data: builtins.bool = ..., unpack_pivots: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""P, L and U from the results of `linalg.lu_factor`. What is not asked for comes back empty."""
def manual_seed(seed: builtins.int, *, out: Any = ...) -> Any:
    r"""Restart the default stream of every device, and return the CPU's."""
def margin_ranking_loss(input1: _Tensor, input2: _Tensor, target: _Tensor, margin: builtins.float = ..., reduction: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""`nn.functional.margin_ranking_loss`, with a numbered reduction."""
def masked_fill(input: _Tensor, mask: _Tensor, value: Any, *, out: Any = ...) -> _Tensor:
    r"""`input` with `value` wherever `mask` holds."""
def masked_scatter(input: _Tensor, mask: _Tensor, source: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A copy with the elements of `source`, in order, where the mask is true."""
def masked_select(input: _Tensor, mask: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A vector of the elements where the mask is true. The two broadcast."""
def matmul(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The matrix product. A vector counts as a row on the left and a column on the right; batches broadcast."""
def matrix_exp(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The exponential of each square matrix."""
def matrix_power(input: _Tensor, n: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""The product of n copies of each matrix, or of its inverse if n is negative."""
def max(input: _Tensor, dim: Any = ..., keepdim: builtins.bool = ..., *, other: _Tensor | None = ..., out: Any = ...) -> Any:
    r"""The largest element; with a dimension, the largest along it and their indices; with a tensor, `maximum`."""
def max_pool1d(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., dilation: Any = ..., ceil_mode: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The maximum of each window over the last 1 dimensions."""
def max_pool1d_with_indices(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., dilation: Any = ..., ceil_mode: builtins.bool = ..., return_indices: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The maximum of each window over the last 1 dimensions, and their positions in the flattened plane."""
def max_pool2d(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., dilation: Any = ..., ceil_mode: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The maximum of each window over the last 2 dimensions."""
def max_pool3d(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., dilation: Any = ..., ceil_mode: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The maximum of each window over the last 3 dimensions."""
def maximum(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The larger of two elements, or NaN if either is. A tie shares the gradient."""
def mean(input: _Tensor, dim: Any = ..., keepdim: builtins.bool = ..., *, dtype: Any = ..., out: Any = ...) -> _Tensor:
    r"""The mean over some dimensions, or over all."""
def median(input: _Tensor, dim: builtins.int | None = ..., keepdim: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The middle element, or the lower of two; NaN if there is one. With a dimension, also the indices."""
from torchshim._tensor.layouts import memory_format as memory_format
def meshgrid(*tensors: Any, indexing: builtins.str | None = ..., out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""Views of each vector, repeated along the dimensions of the others. 'xy' swaps the first two dimensions."""
def min(input: _Tensor, dim: Any = ..., keepdim: builtins.bool = ..., *, other: _Tensor | None = ..., out: Any = ...) -> Any:
    r"""The smallest element; with a dimension, the smallest along it and their indices; with a tensor, `minimum`."""
def minimum(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The smaller of two elements, or NaN if either is. A tie shares the gradient."""
def mm(input: _Tensor, mat2: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The product of two matrices."""
def mode(input: _Tensor, dim: builtins.int = ..., keepdim: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The most frequent element along a dimension, or the smallest of several, and an index of it."""
def moveaxis(input: _Tensor, source: Any, destination: Any, *, out: Any = ...) -> _Tensor:
    r"""A view with some dimensions moved to new places. The others keep their order."""
def movedim(input: _Tensor, source: Any, destination: Any, *, out: Any = ...) -> _Tensor:
    r"""A view with some dimensions moved to new places. The others keep their order."""
def msort(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The elements in order along the first dimension."""
def mul(input: Any, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input * other."""
def multinomial(input: _Tensor, num_samples: builtins.int, replacement: builtins.bool = ..., *, generator: Any = ..., out: Any = ...) -> _Tensor:
    r"""Indices drawn in proportion to the weights in a vector, or in each row of a matrix."""
def multiply(input: Any, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input * other."""
def mv(input: _Tensor, vec: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The product of a matrix and a vector."""
def mvlgamma(input: _Tensor, p: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""The logarithm of the multivariate gamma function of dimension `p`."""
nan: Any
def nan_to_num(input: _Tensor, nan: Any = ..., posinf: Any = ..., neginf: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""Replace NaN and the infinities, by default with zero and the largest and smallest finite numbers."""
def nan_to_num_(input: _Tensor, nan: Any = ..., posinf: Any = ..., neginf: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `nan_to_num`."""
def nanmean(input: _Tensor, dim: Any = ..., keepdim: builtins.bool = ..., *, dtype: Any = ..., out: Any = ...) -> _Tensor:
    r"""The mean of the elements that are not NaN."""
def nanmedian(input: _Tensor, dim: builtins.int | None = ..., keepdim: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The median of the elements that are not NaN. With a dimension, also the indices."""
def nanquantile(input: _Tensor, q: Any, dim: builtins.int | None = ..., keepdim: builtins.bool = ..., *, interpolation: builtins.str = ..., out: Any = ...) -> _Tensor:
    r"""The quantile of the elements that are not NaN."""
def nansum(input: _Tensor, dim: Any = ..., keepdim: builtins.bool = ..., *, dtype: Any = ..., out: Any = ...) -> _Tensor:
    r"""The sum of the elements that are not NaN."""
def narrow(input: _Tensor, dim: builtins.int, start: Any, length: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""The view of `length` indices of a dimension, from `start`."""
def narrow_copy(input: _Tensor, dim: builtins.int, start: builtins.int, length: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""As `narrow`, giving a contiguous copy."""
def native_batch_norm(input: _Tensor, weight: _Tensor | None, bias: _Tensor | None, running_mean: _Tensor | None, running_var: _Tensor | None, training: builtins.bool, momentum: builtins.float, eps: builtins.float, *, out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""`batch_norm`, with the batch's mean and inverse deviation. Outside training those two are empty."""
def native_channel_shuffle(input: _Tensor, groups: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""Cut the channels of (batch, channels, ...) into groups, and take one from each in turn."""
def native_dropout(input: _Tensor, p: builtins.float, train: builtins.bool | None, *, out: Any = ...) -> builtins.tuple[_Tensor, _Tensor]:
    r"""`dropout`, and a mask of the elements that it kept. None for `train` counts as true."""
def native_group_norm(input: _Tensor, weight: _Tensor | None, bias: _Tensor | None, N: builtins.int, C: builtins.int, HxW: builtins.int, group: builtins.int, eps: Any, *, out: Any = ...) -> _Tensor:
    r"""`group_norm` of an input seen as (N, C, HxW), with the (N, group) mean and inverse deviation."""
def native_layer_norm(input: _Tensor, normalized_shape: Sequence[builtins.int], weight: _Tensor | None, bias: _Tensor | None, eps: Any, *, out: Any = ...) -> _Tensor:
    r"""`layer_norm`, with the mean and the inverse deviation."""
def native_norm(input: _Tensor, p: Any = ..., dim: Any = ..., keepdim: builtins.bool = ..., dtype: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The norm of all the entries of a COO tensor, as one vector."""
def ne(input: _Tensor, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input != other."""
def neg(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""-input."""
def neg_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `neg`."""
def negative(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""-input."""
def negative_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `negative`."""
newaxis: Any
def nextafter(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The neighbouring float in the direction of `other`."""
from torchshim._tensor.grad_mode import no_grad as no_grad
def nonzero(input: _Tensor, *, as_tuple: builtins.bool = ..., out: Any = ...) -> Any:
    r"""Where the tensor is not zero: one row for each position, or with `as_tuple` one tensor per dimension."""
def nonzero_static(input: _Tensor, *, size: builtins.int, fill_value: Any = ..., out: Any = ...) -> _Tensor:
    r"""The first `size` rows of `nonzero`, padded with `fill_value`. Its shape is known without reading a value."""
def norm(input: _Tensor, p: Any = ..., dim: Any = ..., keepdim: builtins.bool = ..., out: _Tensor | None = ..., dtype: Any = ...) -> _Tensor:
    r"""The vector p-norm over some dimensions, or over all. 'fro' is the 2-norm and 'nuc' the nuclear matrix norm."""
def norm_except_dim(v: _Tensor, pow: builtins.int = ..., dim: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""The norm of each slice along a dimension, shaped to broadcast against `v`. For dim -1, that of the whole."""
def normal(mean: Any = ..., std: Any = ..., size: Any = ..., *, generator: Any = ..., requires_grad: builtins.bool = ..., **options: Any) -> _Tensor:
    r"""Normal draws: one for each element of the tensors `mean` and `std`, or a tensor of `size` for two numbers."""
def not_equal(input: _Tensor, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input != other."""
def nuclear_norm(input: _Tensor, dim: Any = ..., keepdim: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The older spelling of `norm(input, 'nuc', dim, keepdim)`. `keepdim` may take the place of `dim`."""
def numel(input: _Tensor, *, out: Any = ...) -> builtins.int:
    r"""The number of elements."""
def ones(*sizes: Any, size: Any = ..., requires_grad: builtins.bool = ..., out: _Tensor | None = ..., **options: Any) -> _Tensor:
    r"""A tensor of ones."""
def ones_like(input: _Tensor, *, requires_grad: builtins.bool = ..., memory_format: Any = ..., **options: Any) -> _Tensor:
    r"""A tensor of ones, by default with the shape, dtype, device and strides of `input`."""
def orgqr(input: _Tensor, input2: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The older spelling of `linalg.householder_product`."""
def ormqr(input: _Tensor, input2: _Tensor, input3: _Tensor, left: builtins.bool = ..., transpose: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""Q @ input3 or input3 @ Q, where Q is the product of the reflectors that `geqrf` gives, or its adjoint."""
def outer(input: _Tensor, vec2: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The matrix of the products of each element of one vector with each of another."""
def pairwise_distance(x1: _Tensor, x2: _Tensor, p: builtins.float = ..., eps: Any = ..., keepdim: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The p-norm of x1 - x2 + eps along the last dimension."""
def pca_lowrank(A: _Tensor, q: builtins.int | None = ..., center: builtins.bool = ..., niter: builtins.int = ..., *, out: Any = ...) -> builtins.tuple[_Tensor, _Tensor, _Tensor]:
    r"""`svd_lowrank` of samples in rows, less their mean. The columns of V are the principal directions."""
def pdist(input: _Tensor, p: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""How far apart any two rows are in the p-norm, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
per_channel_affine: Any
per_channel_affine_float_qparams: Any
per_channel_symmetric: Any
per_tensor_affine: Any
per_tensor_symmetric: Any
def permute(input: _Tensor, *order: Any, dims: Any = ..., out: Any = ...) -> _Tensor:
    r"""A view with the dimensions in another order."""
def permute_copy(input: _Tensor, *order: Any, dims: Any = ..., out: Any = ...) -> _Tensor:
    r"""As `permute`, giving a contiguous copy in place of each view."""
pi: Any
def pinverse(input: _Tensor, rcond: builtins.float = ..., *, out: Any = ...) -> _Tensor:
    r"""The older spelling of `linalg.pinv`."""
def pixel_shuffle(input: _Tensor, upscale_factor: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""Rearrange (..., C * r * r, H, W) as (..., C, H * r, W * r)."""
def pixel_unshuffle(input: _Tensor, downscale_factor: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""Rearrange (..., C, H * r, W * r) as (..., C * r * r, H, W)."""
from torchshim._ops.global_tensors import placement as placement
def poisson(input: _Tensor, generator: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""A Poisson draw for each rate in `input`."""
def poisson_nll_loss(input: _Tensor, target: _Tensor, log_input: builtins.bool, full: builtins.bool, eps: builtins.float, reduction: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""`nn.functional.poisson_nll_loss`, with a numbered reduction."""
def polar(abs: _Tensor, angle: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The complex numbers of given sizes and angles."""
def polygamma(n: builtins.int, input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The n-th derivative of `digamma`."""
def positive(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The tensor itself."""
def pow(input: Any, exponent: Any, *, out: Any = ...) -> _Tensor:
    r"""input ** exponent."""
def prelu(input: _Tensor, weight: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""`leaky_relu` with the slopes in a tensor: a single one, or one for each channel (dimension 1)."""
preserve_format: Any
def prod(input: _Tensor, dim: builtins.int | None = ..., keepdim: builtins.bool = ..., *, dtype: Any = ..., out: Any = ...) -> _Tensor:
    r"""The product over one dimension, or over all. Integers and bools multiply as int64."""
def promote_types(type1: Any, type2: Any, *, out: Any = ...) -> Any:
    r"""The smallest dtype that is not below either."""
def put(input: _Tensor, index: _Tensor, source: _Tensor, accumulate: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""A copy with the elements of `source` written at, or added to, some indices of the flattened tensor."""
def q_per_channel_axis(input: _Tensor, *, out: Any = ...) -> Any:
    r"""The dimension along which the scales and zero points vary."""
def q_per_channel_scales(input: _Tensor, *, out: Any = ...) -> Any:
    r"""The step between the codes of each channel."""
def q_per_channel_zero_points(input: _Tensor, *, out: Any = ...) -> Any:
    r"""The code for zero in each channel."""
def q_scale(input: _Tensor, *, out: Any = ...) -> Any:
    r"""The step between the codes of a tensor that is quantized as a whole."""
def q_zero_point(input: _Tensor, *, out: Any = ...) -> Any:
    r"""The code for zero in a tensor that is quantized as a whole."""
qint32: Any
qint8: Any
def qr(input: _Tensor, some: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The older spelling of `linalg.qr`."""
from torchshim._ops.coded.quantized import qscheme as qscheme
def quantile(input: _Tensor, q: Any, dim: builtins.int | None = ..., keepdim: builtins.bool = ..., *, interpolation: builtins.str = ..., out: Any = ...) -> _Tensor:
    r"""The value below which a share `q` of the elements lies. A vector `q` gives a new first dimension."""
def quantize_per_channel(input: _Tensor, scales: _Tensor, zero_points: _Tensor, axis: builtins.int, dtype: Any, *, out: Any = ...) -> _Tensor:
    r"""As `quantize_per_tensor`, with a scale and a zero point for each index of an axis."""
def quantize_per_tensor(input: Any, scale: Any, zero_point: Any, dtype: Any, *, out: Any = ...) -> Any:
    r"""A quantized tensor with round(input / scale) + zero_point for its codes. A list takes a vector of each."""
def quantize_per_tensor_dynamic(input: _Tensor, dtype: Any, reduce_range: builtins.bool, *, out: Any = ...) -> _Tensor:
    r"""`quantize_per_tensor` with the parameters that span the input's range, in 7 bits if `reduce_range`."""
def quantized_batch_norm(input: _Tensor, weight: _Tensor | None, bias: _Tensor | None, mean: _Tensor, var: _Tensor, eps: builtins.float, output_scale: builtins.float, output_zero_point: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""Normalise each channel of a quantized tensor by given statistics, and quantize the result."""
def quantized_max_pool1d(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., dilation: Any = ..., ceil_mode: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""`max_pool1d` of a quantized tensor. The result has the same scale and zero point."""
def quantized_max_pool2d(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., dilation: Any = ..., ceil_mode: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""`max_pool2d` of a quantized tensor. The result has the same scale and zero point."""
def quantized_max_pool3d(input: _Tensor, kernel_size: Any, stride: Any = ..., padding: Any = ..., dilation: Any = ..., ceil_mode: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""`max_pool3d` of a quantized tensor. The result has the same scale and zero point."""
quint2x4: Any
quint4x2: Any
quint8: Any
def rad2deg(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Radians as degrees."""
def rad2deg_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `rad2deg`."""
def rand(*sizes: Any, size: Any = ..., generator: Any = ..., requires_grad: builtins.bool = ..., out: _Tensor | None = ..., **options: Any) -> _Tensor:
    r"""Draws from the uniform distribution on [0, 1)."""
def rand_like(input: _Tensor, *, generator: Any = ..., requires_grad: builtins.bool = ..., memory_format: Any = ..., **options: Any) -> _Tensor:
    r"""Draws from the uniform distribution on [0, 1), by default with the shape, dtype and device of `input`."""
def randint(low: Any = ..., high: Any = ..., size: Any = ..., *, generator: Any = ..., requires_grad: builtins.bool = ..., out: _Tensor | None = ..., **options: Any) -> _Tensor:
    r"""Integers drawn evenly from [low, high). `low` may be left out, and is then 0."""
def randint_like(input: _Tensor, low: Any = ..., high: Any = ..., *, generator: Any = ..., requires_grad: builtins.bool = ..., memory_format: Any = ..., **options: Any) -> _Tensor:
    r"""Integers drawn evenly from [low, high), by default with the shape, dtype and device of `input`."""
def randn(*sizes: Any, size: Any = ..., generator: Any = ..., requires_grad: builtins.bool = ..., out: _Tensor | None = ..., **options: Any) -> _Tensor:
    r"""Draws from the standard normal distribution."""
def randn_like(input: _Tensor, *, generator: Any = ..., requires_grad: builtins.bool = ..., memory_format: Any = ..., **options: Any) -> _Tensor:
    r"""Draws from the standard normal distribution, by default with the shape, dtype and device of `input`."""
def randperm(n: builtins.int, *, generator: Any = ..., requires_grad: builtins.bool = ..., out: _Tensor | None = ..., **options: Any) -> _Tensor:
    r"""The integers below `n` in a random order."""
def range(start: Any, end: Any, step: Any = ..., *, requires_grad: builtins.bool = ..., out: _Tensor | None = ..., **options: Any) -> _Tensor:
    r"""As `arange`, but with `end` included and a floating dtype by default."""
def ravel(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The elements as a contiguous vector: a view if they lie so already."""
def real(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A view of the real parts; a real tensor itself."""
def reciprocal(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""1 / input."""
def reciprocal_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `reciprocal`."""
def relu(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""max(input, 0)."""
def relu_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `relu`."""
def remainder(input: Any, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input % other, with the sign of `other` as in Python."""
def renorm(input: _Tensor, p: builtins.float, dim: builtins.int, maxnorm: Any, *, out: Any = ...) -> _Tensor:
    r"""Scale down each slice along `dim` whose p-norm exceeds `maxnorm`, to that norm."""
def repeat_interleave(input: _Tensor, repeats: Any = ..., dim: builtins.int | None = ..., *, output_size: builtins.int | None = ..., out: Any = ...) -> _Tensor:
    r"""Each slice of a dimension, or each element, several times in a row. Counts alone repeat their own indices."""
def report(reset: builtins.bool = ...) -> Any:
    r"""What was compiled or cut so far, why, and at which line. With `reset` the counts start again afterwards."""
def reshape(input: _Tensor, *sizes: Any, shape: Any = ..., out: Any = ...) -> _Tensor:
    r"""The same elements in another shape: a view where the strides allow it, else a copy."""
def resize_as_(input: _Tensor, the_template: _Tensor, *, memory_format: Any = ..., out: Any = ...) -> _Tensor:
    r"""`resize_` to the shape of another tensor."""
def resize_as_sparse_(input: _Tensor, the_template: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""`sparse_resize_` to the dimensions of another COO tensor."""
def resolve_conj(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A copy of a conjugated view; any other tensor itself."""
def resolve_neg(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A copy of a negated view; any other tensor itself."""
def result_type(tensor1: Any, tensor2: Any, *, out: Any = ...) -> Any:
    r"""The dtype that arithmetic on two tensors or numbers gives."""
def rms_norm(input: _Tensor, normalized_shape: Sequence[builtins.int], weight: _Tensor | None = ..., eps: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""Divide by the root mean square over the trailing dimensions. `eps` defaults to the working dtype's epsilon."""
def rnn_relu(*args: Any, **kwargs: Any) -> builtins.tuple[_Tensor, ...]:
    r"""The outputs and the final state of an Elman network with ReLU."""
def rnn_relu_cell(input: _Tensor, hx: Any, w_ih: _Tensor, w_hh: _Tensor, b_ih: _Tensor | None = ..., b_hh: _Tensor | None = ..., *, out: Any = ...) -> Any:
    r"""The state of an Elman network with ReLU after one step on an input (N, features)."""
def rnn_tanh(*args: Any, **kwargs: Any) -> builtins.tuple[_Tensor, ...]:
    r"""The outputs and the final state of an Elman network with tanh."""
def rnn_tanh_cell(input: _Tensor, hx: Any, w_ih: _Tensor, w_hh: _Tensor, b_ih: _Tensor | None = ..., b_hh: _Tensor | None = ..., *, out: Any = ...) -> Any:
    r"""The state of an Elman network with tanh after one step on an input (N, features)."""
def roll(input: _Tensor, shifts: Any, dims: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""A copy shifted along some dimensions, or as if flat. What leaves at one end comes in at the other."""
def rot90(input: _Tensor, k: builtins.int = ..., dims: Sequence[builtins.int] = ..., *, out: Any = ...) -> _Tensor:
    r"""A copy turned by `k` right angles, from the first of two dimensions towards the second."""
def round(input: _Tensor, *, decimals: builtins.int = ..., out: Any = ...) -> _Tensor:
    r"""Round to a number of decimal places, and a tie to the even digit."""
def round_(input: _Tensor, *, decimals: builtins.int = ..., out: Any = ...) -> _Tensor:
    r"""The in-place form of `round`."""
def row_indices_copy(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A copy of the `row_indices()` of a sparse tensor."""
def row_stack(tensors: Sequence[_Tensor], *, out: Any = ...) -> _Tensor:
    r"""Join along the first dimension, with vectors as rows."""
def rrelu(input: _Tensor, lower: builtins.float = ..., upper: builtins.float = ..., training: builtins.bool = ..., generator: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""`leaky_relu` with slopes drawn from [lower, upper] in training, and with their mean otherwise."""
def rrelu_(input: _Tensor, lower: builtins.float = ..., upper: builtins.float = ..., training: builtins.bool = ..., generator: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `rrelu`."""
def rsqrt(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""1 / sqrt(input)."""
def rsqrt_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `rsqrt`."""
def rsub(input: Any, other: Any, alpha: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""other - alpha * input."""
def saddmm(input: _Tensor, mat1: _Tensor, mat2: _Tensor, *, beta: Any = ..., alpha: Any = ..., out: Any = ...) -> _Tensor:
    r"""beta * input + alpha * smm(mat1, mat2), for a COO matrix `input`."""
def scalar_tensor(s: Any, *, requires_grad: builtins.bool = ..., **options: Any) -> _Tensor:
    r"""A 0-d tensor, by default of the default floating dtype whatever the number."""
def scatter(input: _Tensor, dim: builtins.int, index: _Tensor, src: Any = ..., *, value: Any = ..., reduce: builtins.str | None = ..., out: Any = ...) -> _Tensor:
    r"""A copy with a number, or the elements of `src`, written where `gather` with this index would read."""
def scatter_add(input: _Tensor, dim: builtins.int, index: _Tensor, src: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A copy with the elements of `src` added where `gather` with this index would read."""
def scatter_reduce(input: _Tensor, dim: builtins.int, index: _Tensor, src: _Tensor, reduce: builtins.str, *, include_self: builtins.bool = ..., out: Any = ...) -> _Tensor:
    r"""As `scatter_add`, combining by 'sum', 'prod', 'mean', 'amax' or 'amin', with or without the old elements."""
def searchsorted(sorted_sequence: _Tensor, input: Any, *, out_int32: builtins.bool = ..., right: builtins.bool = ..., side: builtins.str | None = ..., sorter: _Tensor | None = ..., out: Any = ...) -> _Tensor:
    r"""Where each value would go in the sorted last dimension: before its equals, or on the right after them."""
def seed(*, out: Any = ...) -> builtins.int:
    r"""Restart the default stream of every device from an unpredictable seed, and return that."""
def segment_reduce(data: _Tensor, reduce: builtins.str, *, lengths: _Tensor | None = ..., indices: _Tensor | None = ..., offsets: _Tensor | None = ..., axis: builtins.int = ..., unsafe: builtins.bool = ..., initial: Any = ..., out: Any = ...) -> _Tensor:
    r"""The 'sum', 'mean', 'prod', 'max' or 'min' of each segment, starting from `initial`."""
def select(input: _Tensor, dim: builtins.int, index: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""The view at one index of a dimension, which is dropped."""
def select_copy(input: _Tensor, dim: builtins.int, index: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""As `select`, giving a contiguous copy in place of each view."""
def select_scatter(input: _Tensor, src: _Tensor, dim: builtins.int, index: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""A copy with `src` at one index of a dimension."""
def selu(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""`elu`, with the alpha and the scale that keep a zero mean and a unit variance."""
def selu_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `selu`."""
def set_anomaly_enabled(enabled: builtins.bool, check_nan: builtins.bool = ..., *, out: Any = ...) -> None:
    r"""Switch anomaly detection on or off."""
def set_autocast_cache_enabled(enabled: builtins.bool) -> None:
    r"""Set what `is_autocast_cache_enabled` answers."""
def set_autocast_cpu_dtype(dtype: Any) -> None:
    r"""`set_autocast_dtype` for 'cpu'."""
def set_autocast_cpu_enabled(enabled: builtins.bool) -> None:
    r"""`set_autocast_enabled` for 'cpu'."""
def set_autocast_dtype(device_type: builtins.str, dtype: Any) -> None:
    r"""Set the narrow dtype of autocast on a type of device."""
def set_autocast_enabled(device_type: builtins.str | builtins.bool, enabled: builtins.bool | None = ...) -> None:
    r"""Switch autocast on or off for a type of device; given only the flag, for 'cuda'."""
def set_autocast_gpu_dtype(dtype: Any) -> None:
    r"""Set the narrow dtype of autocast on accelerators."""
def set_autocast_ipu_dtype(dtype: Any) -> None:
    r"""`set_autocast_dtype` for 'ipu'."""
def set_autocast_ipu_enabled(enabled: builtins.bool) -> None:
    r"""`set_autocast_enabled` for 'ipu'."""
def set_autocast_xla_dtype(dtype: Any) -> None:
    r"""`set_autocast_dtype` for 'xla'."""
def set_autocast_xla_enabled(enabled: builtins.bool) -> None:
    r"""`set_autocast_enabled` for 'xla'."""
def set_default_device(device: Any, *, out: Any = ...) -> None:
    r"""Set where this thread's new tensors go, outside any `with torch.device(...)` block. None means the CPU."""
def set_default_dtype(d: Any, /, *, out: Any = ...) -> None:
    r"""Set the dtype that Python floats and new floating tensors get."""
def set_default_tensor_type(t: Any, /, *, out: Any = ...) -> None:
    r"""Set the default dtype and device from a type such as `FloatTensor`, or from its name."""
def set_deterministic_debug_mode(debug_mode: builtins.int | builtins.str, *, out: Any = ...) -> None:
    r"""`use_deterministic_algorithms` by name or number: 'default' (0), 'warn' (1) or 'error' (2)."""
def set_float32_matmul_precision(precision: builtins.str, *, out: Any = ...) -> None:
    r"""Allow float32 matrix products less precision: 'highest', 'high' or 'medium'."""
from torchshim._tensor.grad_mode import set_grad_enabled as set_grad_enabled
def set_num_interop_threads(num: builtins.int, /, *, out: Any = ...) -> None:
    r"""Ask for a number of threads across operations."""
def set_num_threads(num: builtins.int, /, *, out: Any = ...) -> None:
    r"""Limit the threads that compute on the CPU."""
def set_printoptions(precision: builtins.int | None = ..., threshold: builtins.float | None = ..., edgeitems: builtins.int | None = ..., linewidth: builtins.int | None = ..., profile: builtins.str | None = ..., sci_mode: builtins.bool | None = ..., *, out: Any = ...) -> None:
    r"""Set how tensors print. A `profile` ('default', 'short' or 'full') gives the values that are left out."""
def set_rng_state(new_state: _Tensor, *, out: Any = ...) -> None:
    r"""Go on from a state that `get_rng_state` gave."""
def sgn(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""As `sign`; for a complex number, the one of size 1 in its direction."""
short: Any
def sigmoid(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The logistic function, 1 / (1 + exp(-input))."""
def sigmoid_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `sigmoid`."""
def sign(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""-1, 0 or 1."""
def signbit(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Where the sign bit is set, as it is for -0.0."""
def sin(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The sine."""
def sin_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `sin`."""
def sinc(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""sin(pi * input) / (pi * input), and 1 at zero."""
def sinc_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `sinc`."""
def sinh(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The hyperbolic sine."""
def sinh_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `sinh`."""
def slice_copy(input: _Tensor, dim: builtins.int = ..., start: builtins.int | None = ..., end: builtins.int | None = ..., step: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""As `slice`, giving a contiguous copy in place of each view."""
def slice_inverse(input: _Tensor, src: _Tensor, dim: builtins.int = ..., start: builtins.int | None = ..., end: builtins.int | None = ..., step: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""From a slice of `src`, the view of its storage that `src` is."""
def slice_scatter(input: _Tensor, src: _Tensor, dim: builtins.int = ..., start: builtins.int | None = ..., end: builtins.int | None = ..., step: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""A copy with `src` at a slice of a dimension."""
def slogdet(input: _Tensor, *, out: Any = ...) -> Any:
    r"""The sign of each determinant, and the logarithm of its absolute value."""
def smm(input: _Tensor, mat: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The product of a COO and a dense matrix, as a COO matrix."""
def softmax(input: _Tensor, dim: builtins.int, dtype: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""exp(input), scaled to sum to 1 along a dimension. The input is first converted to `dtype`, if given."""
def sort(input: _Tensor, dim: builtins.int = ..., descending: builtins.bool = ..., *, stable: builtins.bool | None = ..., out: Any = ...) -> Any:
    r"""The elements in order along a dimension, and the indices that they came from."""
sparse_bsc: Any
def sparse_bsc_tensor(ccol_indices: Any, row_indices: Any, values: Any, size: Sequence[builtins.int] | None = ..., **options: Any) -> _Tensor:
    r"""`sparse_compressed_tensor` with compressed columns of blocks. Each value is a matrix."""
sparse_bsr: Any
def sparse_bsr_tensor(crow_indices: Any, col_indices: Any, values: Any, size: Sequence[builtins.int] | None = ..., **options: Any) -> _Tensor:
    r"""`sparse_compressed_tensor` with compressed rows of blocks. Each value is a matrix."""
def sparse_compressed_tensor(compressed_indices: Any, plain_indices: Any, values: Any, size: Sequence[builtins.int] | None = ..., *, dtype: Any = ..., layout: Any = ..., device: Any = ..., pin_memory: builtins.bool = ..., requires_grad: builtins.bool = ..., check_invariants: builtins.bool | None = ..., out: Any = ...) -> _Tensor:
    r"""A tensor in a compressed `layout`. Row or column k has the entries from `compressed_indices[k]` to the next."""
sparse_coo: Any
def sparse_coo_tensor(indices: Any = ..., values: Any = ..., size: Sequence[builtins.int] | None = ..., *, dtype: Any = ..., device: Any = ..., pin_memory: builtins.bool = ..., requires_grad: builtins.bool = ..., check_invariants: builtins.bool | None = ..., is_coalesced: builtins.bool | None = ..., out: Any = ...) -> _Tensor:
    r"""A tensor with `values[k]` at the place `indices[:, k]`, on the memory of both. Values at one place add up."""
sparse_csc: Any
def sparse_csc_tensor(ccol_indices: Any, row_indices: Any, values: Any, size: Sequence[builtins.int] | None = ..., **options: Any) -> _Tensor:
    r"""`sparse_compressed_tensor` with compressed columns."""
sparse_csr: Any
def sparse_csr_tensor(crow_indices: Any, col_indices: Any, values: Any, size: Sequence[builtins.int] | None = ..., **options: Any) -> _Tensor:
    r"""`sparse_compressed_tensor` with compressed rows."""
def split(tensor: _Tensor, split_size_or_sections: Any, dim: builtins.int = ..., *, out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""Views of consecutive pieces, of one size (the last may be smaller) or of the given sizes."""
def split_copy(input: _Tensor, split_size: builtins.int, dim: builtins.int = ..., *, out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""As `split`, giving a contiguous copy in place of each view."""
def split_with_sizes(input: _Tensor, split_sizes: Sequence[builtins.int], dim: builtins.int = ..., *, out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""Views of consecutive pieces with the given sizes."""
def split_with_sizes_copy(input: _Tensor, split_sizes: Sequence[builtins.int], dim: builtins.int = ..., *, out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""As `split_with_sizes`, giving a contiguous copy in place of each view."""
def spmm(input: _Tensor, mat2: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The old name of `mm` for a sparse matrix."""
def sqrt(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The square root."""
def sqrt_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `sqrt`."""
def square(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""input ** 2."""
def square_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `square`."""
def squeeze(input: _Tensor, *dims: Any, dim: Any = ..., out: Any = ...) -> _Tensor:
    r"""A view without the dimensions of size one, or without those of them that are named."""
def squeeze_copy(input: _Tensor, *dims: Any, dim: Any = ..., out: Any = ...) -> _Tensor:
    r"""As `squeeze`, giving a contiguous copy in place of each view."""
def sspaddmm(input: _Tensor, mat1: _Tensor, mat2: _Tensor, *, beta: Any = ..., alpha: Any = ..., out: Any = ...) -> _Tensor:
    r"""beta * input + alpha * smm(mat1, mat2), for a COO matrix `input`."""
def stack(tensors: Sequence[_Tensor], dim: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""Join tensors of one shape along a new dimension."""
def std(input: _Tensor, dim: Any = ..., unbiased: builtins.bool | None = ..., keepdim: builtins.bool = ..., *, correction: builtins.float | None = ..., out: Any = ...) -> Any:
    r"""The standard deviation over some dimensions, or over all. The divisor is the count less `correction` (1)."""
def std_mean(input: _Tensor, dim: Any = ..., unbiased: builtins.bool | None = ..., keepdim: builtins.bool = ..., *, correction: builtins.float | None = ..., out: Any = ...) -> Any:
    r"""The standard deviation and the mean over some dimensions, or over all. The divisor is the count less `correction` (1)."""
def stft(input: _Tensor, n_fft: builtins.int, hop_length: builtins.int | None = ..., win_length: builtins.int | None = ..., window: _Tensor | None = ..., center: builtins.bool = ..., pad_mode: builtins.str = ..., normalized: builtins.bool = ..., onesided: builtins.bool | None = ..., return_complex: builtins.bool | None = ..., align_to_window: builtins.bool | None = ..., *, out: Any = ...) -> _Tensor:
    r"""The Fourier transforms of overlapping, windowed frames of a signal (*, T), as (*, frequencies, frames)."""
strided: Any
def sub(input: Any, other: Any, *older: Any, alpha: Any = ..., out: Any = ...) -> _Tensor:
    r"""input - alpha * other."""
def subtract(input: Any, other: Any, *older: Any, alpha: Any = ..., out: Any = ...) -> _Tensor:
    r"""input - alpha * other."""
def sum(input: _Tensor, dim: Any = ..., keepdim: builtins.bool = ..., *, dtype: Any = ..., out: Any = ...) -> _Tensor:
    r"""The sum over some dimensions, or over all. Integers and bools add up as int64."""
def svd(input: _Tensor, some: builtins.bool = ..., compute_uv: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The older form of `linalg.svd`: it returns V and not Vh, and zeros for both bases without `compute_uv`."""
def svd_lowrank(A: _Tensor, q: builtins.int | None = ..., niter: builtins.int | None = ..., M: _Tensor | None = ..., *, out: Any = ...) -> builtins.tuple[_Tensor, _Tensor, _Tensor]:
    r"""U, S and V for about the q largest singular values of A - M. More iterations make them more exact."""
def swapaxes(input: _Tensor, axis0: builtins.int, axis1: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""A view with two dimensions swapped."""
def swapdims(input: _Tensor, dim0: builtins.int, dim1: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""A view with two dimensions swapped."""
def sym_constrain_range(size: Any, *, min: builtins.int | None = ..., max: builtins.int | None = ..., out: Any = ...) -> None:
    r"""Raise unless a number lies between two bounds, both included."""
def sym_constrain_range_for_size(size: Any, *, min: builtins.int | None = ..., max: builtins.int | None = ..., out: Any = ...) -> None:
    r"""`sym_constrain_range` for a size, which by default is at least 0."""
def sym_float(a: Any, *, out: Any = ...) -> builtins.float:
    r"""`float(a)`."""
def sym_int(a: Any, *, out: Any = ...) -> builtins.int:
    r"""`int(a)`."""
def sym_ite(b: Any, t: Any, f: Any, *, out: Any = ...) -> Any:
    r"""`t if b else f`."""
def sym_max(a: Any, b: Any, *, out: Any = ...) -> Any:
    r"""The larger of two numbers; a float if either is one."""
def sym_min(a: Any, b: Any, *, out: Any = ...) -> Any:
    r"""The smaller of two numbers; a float if either is one."""
def sym_not(a: Any, *, out: Any = ...) -> builtins.bool:
    r"""`not a`."""
def sym_sqrt(a: Any, *, out: Any = ...) -> builtins.float:
    r"""The square root of a number."""
def sym_sum(*args: Any, out: Any = ...) -> Any:
    r"""The sum of several numbers, or of a list of them."""
def t(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The transpose of a matrix. A vector or a scalar stays as it is."""
def t_copy(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""As `t`, giving a contiguous copy in place of each view."""
def take(input: _Tensor, index: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The elements at some indices of the flattened tensor, in the shape of `index`."""
def take_along_dim(input: _Tensor, indices: _Tensor, dim: builtins.int | None = ..., *, out: Any = ...) -> _Tensor:
    r"""As `gather`, with the other dimensions broadcast and indices wrapped round. Without `dim`, both are flattened."""
def tan(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The tangent."""
def tan_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `tan`."""
def tanh(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The hyperbolic tangent."""
def tanh_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `tanh`."""
def tensor(data: Any, *, dtype: Any = ..., device: Any = ..., requires_grad: builtins.bool = ..., pin_memory: builtins.bool = ..., placement: Any = ..., sbp: Any = ..., out: Any = ...) -> _Tensor:
    r"""A new tensor with a copy of `data`: a number, nested sequences, an array or a tensor."""
def tensor_split(input: _Tensor, indices_or_sections: Any = ..., dim: builtins.int = ..., *, sections: builtins.int | None = ..., indices: Sequence[builtins.int] | None = ..., tensor_indices_or_sections: _Tensor | None = ..., out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""Views of a number of pieces whose sizes differ by at most one, or of the pieces between some indices."""
def tensordot(a: _Tensor, b: _Tensor, dims: Any = ..., out: _Tensor | None = ...) -> _Tensor:
    r"""Contract the last `dims` dimensions of `a` with the first of `b`, or the dimensions in two lists."""
def threshold(input: _Tensor, threshold: Any, value: Any, *, out: Any = ...) -> _Tensor:
    r"""`input` where it is above `threshold`, and `value` elsewhere."""
def threshold_(input: _Tensor, threshold: Any, value: Any, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `threshold`."""
def tile(input: _Tensor, *counts: Any, dims: Any = ..., out: Any = ...) -> _Tensor:
    r"""As `repeat`, where counts that are missing at the front are one."""
def to_dlpack(tensor: _Tensor, *, out: Any = ...) -> Any:
    r"""A DLPack capsule on a tensor's memory."""
def to_jax(input: _Tensor, *, out: Any = ...) -> Any:
    r"""A tensor's present contents as a JAX array. The result of a compiled graph is not copied."""
def topk(input: _Tensor, k: builtins.int, dim: builtins.int = ..., largest: builtins.bool = ..., sorted: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The top `k` values of a dimension, or without `largest` the bottom `k`, and their indices."""
def trace(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The sum of a matrix's diagonal. Integers add up as int64."""
def transpose(input: _Tensor, dim0: builtins.int, dim1: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""A view with two dimensions swapped."""
def transpose_copy(input: _Tensor, dim0: builtins.int, dim1: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""As `transpose`, giving a contiguous copy in place of each view."""
def trapezoid(y: _Tensor, x: _Tensor | None = ..., *, dx: Any = ..., dim: builtins.int = ..., out: Any = ...) -> _Tensor:
    r"""The integral of `y` by the trapezoid rule, over the points `x` or over points `dx` (1) apart."""
def trapz(y: _Tensor, x: _Tensor | None = ..., *, dx: Any = ..., dim: builtins.int = ..., out: Any = ...) -> _Tensor:
    r"""The integral of `y` by the trapezoid rule, over the points `x` or over points `dx` (1) apart."""
def triangular_solve(input: _Tensor, A: _Tensor, upper: builtins.bool = ..., transpose: builtins.bool = ..., unitriangular: builtins.bool = ..., *, out: Any = ...) -> Any:
    r"""The older spelling of `linalg.solve_triangular`, with the right-hand side first. It also returns a copy of A."""
def tril(input: _Tensor, diagonal: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""A copy with zeros above a diagonal of the last two dimensions."""
def tril_indices(row: builtins.int, col: builtins.int, offset: builtins.int = ..., **options: Any) -> _Tensor:
    r"""The rows and the columns of the elements that `tril` keeps in a matrix of this size."""
def triplet_margin_loss(anchor: _Tensor, positive: _Tensor, negative: _Tensor, margin: builtins.float = ..., p: builtins.float = ..., eps: builtins.float = ..., swap: builtins.bool = ..., reduction: builtins.int = ..., *, out: Any = ...) -> _Tensor:
    r"""`nn.functional.triplet_margin_loss`, with a numbered reduction."""
def triu(input: _Tensor, diagonal: Any = ..., *, out: Any = ...) -> _Tensor:
    r"""A copy with zeros below a diagonal of the last two dimensions."""
def triu_indices(row: builtins.int, col: builtins.int, offset: builtins.int = ..., **options: Any) -> _Tensor:
    r"""The rows and the columns of the elements that `triu` keeps in a matrix of this size."""
def true_divide(input: Any, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input / other, as a float also for integers."""
def trunc(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Round towards zero."""
def trunc_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `trunc`."""
def typename(obj: Any, /, *, out: Any = ...) -> builtins.str:
    r"""The name of a tensor's type, or the qualified name of any other object or of its class."""
uint16: Any
uint32: Any
uint64: Any
uint8: Any
def unbind(input: _Tensor, dim: builtins.int = ..., *, out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""The view at each index of a dimension."""
def unbind_copy(input: _Tensor, dim: builtins.int = ..., *, out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""As `unbind`, giving a contiguous copy in place of each view."""
def unflatten(input: _Tensor, dim: builtins.int, sizes: Sequence[builtins.int], *, out: Any = ...) -> _Tensor:
    r"""Split one dimension into several."""
def unfold_copy(input: _Tensor, dimension: builtins.int, size: builtins.int, step: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""As `unfold`, giving a contiguous copy in place of each view."""
def unique(input: _Tensor, sorted: builtins.bool = ..., return_inverse: builtins.bool = ..., return_counts: builtins.bool = ..., dim: builtins.int | None = ..., *, out: Any = ...) -> Any:
    r"""The distinct elements, or slices along `dim`; if asked, also each one's index among them, and their counts."""
def unique_consecutive(input: _Tensor, return_inverse: builtins.bool = ..., return_counts: builtins.bool = ..., dim: builtins.int | None = ..., *, out: Any = ...) -> Any:
    r"""As `unique`, dropping only what equals its neighbour."""
def unravel_index(indices: _Tensor, shape: builtins.int | Sequence[builtins.int], *, out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""Flat indices into a tensor of some shape as one index per dimension. Those out of range wrap round."""
def unsafe_chunk(input: _Tensor, chunks: builtins.int, dim: builtins.int = ..., *, out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""The same as `chunk`, whose pieces may always be written to here."""
def unsafe_split(input: _Tensor, split_size: builtins.int, dim: builtins.int = ..., *, out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""The same as `split`, whose pieces may always be written to here."""
def unsafe_split_with_sizes(input: _Tensor, split_sizes: Sequence[builtins.int], dim: builtins.int = ..., *, out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""The same as `split_with_sizes`, whose pieces may always be written to here."""
def unsqueeze(input: _Tensor, dim: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""A view with a new dimension of size one."""
def unsqueeze_copy(input: _Tensor, dim: builtins.int, *, out: Any = ...) -> _Tensor:
    r"""As `unsqueeze`, giving a contiguous copy in place of each view."""
def use_deterministic_algorithms(mode: builtins.bool, *, warn_only: builtins.bool = ..., out: Any = ...) -> None:
    r"""Ask for the same bits on every run."""
def values_copy(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A copy of the `values()` of a sparse tensor."""
def vander(x: _Tensor, N: builtins.int | None = ..., increasing: builtins.bool = ..., *, out: Any = ...) -> _Tensor:
    r"""The first `N` powers of each element, a row each and by default the highest first. Integers give int64."""
def var(input: _Tensor, dim: Any = ..., unbiased: builtins.bool | None = ..., keepdim: builtins.bool = ..., *, correction: builtins.float | None = ..., out: Any = ...) -> Any:
    r"""The variance over some dimensions, or over all. The divisor is the count less `correction` (1)."""
def var_mean(input: _Tensor, dim: Any = ..., unbiased: builtins.bool | None = ..., keepdim: builtins.bool = ..., *, correction: builtins.float | None = ..., out: Any = ...) -> Any:
    r"""The variance and the mean over some dimensions, or over all. The divisor is the count less `correction` (1)."""
def vdot(input: _Tensor, other: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""As `dot`, with the first vector conjugated."""
def view_as_complex(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A complex view of a tensor whose last dimension holds the real and the imaginary part."""
def view_as_complex_copy(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""As `view_as_complex`, giving a contiguous copy in place of each view."""
def view_as_real(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""A view with a last dimension that holds the real and the imaginary part."""
def view_as_real_copy(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""As `view_as_real`, giving a contiguous copy in place of each view."""
def view_copy(input: _Tensor, *shape: Any, size: Any = ..., dtype: Any = ..., out: Any = ...) -> _Tensor:
    r"""As `view`, giving a contiguous copy in place of each view."""
def vsplit(input: _Tensor, indices_or_sections: Any = ..., *, sections: builtins.int | None = ..., indices: Sequence[builtins.int] | None = ..., out: Any = ...) -> builtins.tuple[_Tensor, ...]:
    r"""`tensor_split` along the first dimension. A number of pieces must divide the size."""
def vstack(tensors: Sequence[_Tensor], *, out: Any = ...) -> _Tensor:
    r"""Join along the first dimension, with vectors as rows."""
def where(condition: _Tensor, input: Any = ..., other: Any = ..., *, out: Any = ...) -> Any:
    r"""`input` where `condition` holds and `other` elsewhere. Given alone, the condition's true indices by dimension."""
def while_loop(cond_fn: Any, body_fn: Any, carried_inputs: Any, *, out: Any = ...) -> Any:
    r"""Replace the carried values by `body_fn(*values)` for as long as `cond_fn(*values)` holds."""
def xlogy(input: Any, other: Any, *, out: Any = ...) -> _Tensor:
    r"""input * log(other), and zero where `input` is."""
def xlogy_(input: Any, other: Any, *, out: Any = ...) -> _Tensor:
    r"""The in-place form of `xlogy`."""
def zero_(input: _Tensor, *, out: Any = ...) -> _Tensor:
    r"""Set every element to zero."""
def zeros(*sizes: Any, size: Any = ..., requires_grad: builtins.bool = ..., out: _Tensor | None = ..., **options: Any) -> _Tensor:
    r"""A tensor of zeros."""
def zeros_like(input: _Tensor, *, requires_grad: builtins.bool = ..., memory_format: Any = ..., **options: Any) -> _Tensor:
    r"""A tensor of zeros, by default with the shape, dtype, device and strides of `input`."""
from torchshim._C import DisableTorchFunction as DisableTorchFunction
from torchshim._C import DisableTorchFunctionSubclass as DisableTorchFunctionSubclass
from torchshim.cuda._generic import Event as Event
from torchshim.testing._file_check import FileCheck as FileCheck
from torchshim.futures import Future as Future
from torchshim.amp import GradScaler as GradScaler
from torchshim.serialization._records import PyTorchFileReader as PyTorchFileReader
from torchshim.serialization._records import PyTorchFileWriter as PyTorchFileWriter
from torchshim.jit import ScriptFunction as ScriptFunction
from torchshim.jit import ScriptModule as ScriptModule
from torchshim.cuda._generic import Stream as Stream
from torchshim._alias import alias as alias
from torchshim.amp._identities import amp_black_identity as amp_black_identity
from torchshim.amp._identities import amp_white_identity as amp_white_identity
from torchshim.amp import autocast as autocast
from torchshim.compiler import compile as compile
from torchshim.jit import fork as fork
from torchshim.serialization import load as load
from torchshim.serialization import save as save
from torchshim.random import thread_safe_generator as thread_safe_generator
from torchshim.func import vmap as vmap
from torchshim.jit import wait as wait
import torchshim.accelerator as accelerator
import torchshim.amp as amp
import torchshim.autograd as autograd
import torchshim.backends as backends
import torchshim.cli as cli
import torchshim.compiler as compiler
import torchshim.cpu as cpu
import torchshim.cuda as cuda
import torchshim.distributed as distributed
import torchshim.distributions as distributions
import torchshim.env as env
import torchshim.export as export
import torchshim.fft as fft
import torchshim.func as func
import torchshim.functional as functional
import torchshim.futures as futures
import torchshim.fx as fx
import torchshim.hub as hub
import torchshim.interop as interop
import torchshim.jit as jit
import torchshim.library as library
import torchshim.linalg as linalg
import torchshim.masked as masked
import torchshim.moe as moe
import torchshim.multiprocessing as multiprocessing
import torchshim.nn as nn
import torchshim.ops as ops
import torchshim.optim as optim
import torchshim.overrides as overrides
import torchshim.profiler as profiler
import torchshim.quasirandom as quasirandom
import torchshim.random as random
import torchshim.return_types as return_types
import torchshim.sbp as sbp
import torchshim.serialization as serialization
import torchshim.signal as signal
import torchshim.sparse as sparse
import torchshim.special as special
import torchshim.storage as storage
import torchshim.testing as testing
import torchshim.torch_version as torch_version
import torchshim.types as types
import torchshim.utils as utils
import torchshim.version as version
__all__ = ['BFloat16Storage', 'BFloat16Tensor', 'BoolStorage', 'BoolTensor', 'ByteStorage', 'ByteTensor', 'CharStorage', 'CharTensor', 'ComplexDoubleStorage', 'ComplexFloatStorage', 'DoubleStorage', 'DoubleTensor', 'FloatStorage', 'FloatTensor', 'Generator', 'HalfStorage', 'HalfTensor', 'IntStorage', 'IntTensor', 'LongStorage', 'LongTensor', 'OutOfMemoryError', 'QInt32Storage', 'QInt8Storage', 'QUInt2x4Storage', 'QUInt4x2Storage', 'QUInt8Storage', 'ShortStorage', 'ShortTensor', 'Size', 'Storage', 'Tensor', 'TypedStorage', 'UntypedStorage', '_assert', '_assert_async', '_check', '_check_is_size', '_check_tensor_all', '_check_tensor_all_with', '_check_with', '_convert_indices_from_coo_to_csr', '_convert_indices_from_csr_to_coo', '_empty_affine_quantized', '_empty_per_channel_affine_quantized', '_foreach_abs', '_foreach_abs_', '_foreach_add', '_foreach_add_', '_foreach_addcdiv', '_foreach_addcdiv_', '_foreach_addcmul', '_foreach_addcmul_', '_foreach_ceil', '_foreach_ceil_', '_foreach_clamp_max', '_foreach_clamp_max_', '_foreach_clamp_min', '_foreach_clamp_min_', '_foreach_copy_', '_foreach_cos', '_foreach_cos_', '_foreach_div', '_foreach_div_', '_foreach_erf', '_foreach_erf_', '_foreach_exp', '_foreach_exp_', '_foreach_expm1', '_foreach_expm1_', '_foreach_floor', '_foreach_floor_', '_foreach_lerp', '_foreach_lerp_', '_foreach_log', '_foreach_log1p', '_foreach_log1p_', '_foreach_log_', '_foreach_max', '_foreach_maximum', '_foreach_maximum_', '_foreach_minimum', '_foreach_minimum_', '_foreach_mul', '_foreach_mul_', '_foreach_neg', '_foreach_neg_', '_foreach_norm', '_foreach_pow', '_foreach_pow_', '_foreach_reciprocal', '_foreach_reciprocal_', '_foreach_round', '_foreach_round_', '_foreach_rsqrt', '_foreach_rsqrt_', '_foreach_sigmoid', '_foreach_sigmoid_', '_foreach_sign', '_foreach_sign_', '_foreach_sin', '_foreach_sin_', '_foreach_sqrt', '_foreach_sqrt_', '_foreach_sub', '_foreach_sub_', '_foreach_tanh', '_foreach_tanh_', '_foreach_trunc', '_foreach_trunc_', '_foreach_zero_', '_grouped_mm', '_make_per_channel_quantized_tensor', '_make_per_tensor_quantized_tensor', '_sample_dirichlet', '_scaled_mm', '_segment_reduce', '_shape_as_tensor', '_softmax_backward_data', '_standard_gamma', '_standard_gamma_grad', 'abs', 'abs_', 'absolute', 'acos', 'acos_', 'acosh', 'acosh_', 'adaptive_avg_pool1d', 'adaptive_max_pool1d', 'add', 'addbmm', 'addcdiv', 'addcmul', 'addmm', 'addmv', 'addmv_', 'addr', 'adjoint', 'affine_grid_generator', 'alias_copy', 'all', 'allclose', 'alpha_dropout', 'alpha_dropout_', 'amax', 'amin', 'aminmax', 'angle', 'any', 'arange', 'arccos', 'arccos_', 'arccosh', 'arccosh_', 'arcsin', 'arcsin_', 'arcsinh', 'arcsinh_', 'arctan', 'arctan2', 'arctan_', 'arctanh', 'arctanh_', 'are_deterministic_algorithms_enabled', 'argmax', 'argmin', 'argsort', 'argwhere', 'as_strided', 'as_strided_', 'as_strided_copy', 'as_strided_scatter', 'as_tensor', 'asarray', 'asin', 'asin_', 'asinh', 'asinh_', 'atan', 'atan2', 'atan_', 'atanh', 'atanh_', 'atleast_1d', 'atleast_2d', 'atleast_3d', 'autocast_decrement_nesting', 'autocast_increment_nesting', 'avg_pool1d', 'baddbmm', 'bartlett_window', 'batch_norm', 'batch_norm_backward_elemt', 'batch_norm_backward_reduce', 'batch_norm_elemt', 'batch_norm_gather_stats', 'batch_norm_gather_stats_with_counts', 'batch_norm_stats', 'batch_norm_update_stats', 'bernoulli', 'bfloat16', 'bilinear', 'binary_cross_entropy_with_logits', 'bincount', 'binomial', 'bitwise_and', 'bitwise_left_shift', 'bitwise_not', 'bitwise_or', 'bitwise_right_shift', 'bitwise_xor', 'blackman_window', 'block_diag', 'bmm', 'bool', 'broadcast_shapes', 'broadcast_tensors', 'broadcast_to', 'bucketize', 'can_cast', 'cartesian_prod', 'cat', 'ccol_indices_copy', 'cdist', 'cdouble', 'ceil', 'ceil_', 'celu', 'celu_', 'cfloat', 'chain_matmul', 'chalf', 'channel_shuffle', 'channels_last', 'channels_last_3d', 'cholesky', 'cholesky_inverse', 'cholesky_solve', 'choose_qparams_optimized', 'chunk', 'clamp', 'clamp_', 'clamp_max', 'clamp_max_', 'clamp_min', 'clamp_min_', 'classproperty', 'clear_autocast_cache', 'clip', 'clip_', 'clone', 'col_indices_copy', 'column_stack', 'combinations', 'complex', 'complex128', 'complex32', 'complex64', 'concat', 'concatenate', 'cond', 'conj', 'conj_physical', 'conj_physical_', 'constant_pad_nd', 'contiguous_format', 'conv1d', 'conv2d', 'conv3d', 'conv_tbc', 'conv_transpose1d', 'conv_transpose2d', 'conv_transpose3d', 'convolution', 'copysign', 'corrcoef', 'cos', 'cos_', 'cosh', 'cosh_', 'cosine_embedding_loss', 'cosine_similarity', 'count_nonzero', 'cov', 'cross', 'crow_indices_copy', 'ctc_loss', 'cummax', 'cummin', 'cumprod', 'cumsum', 'cumulative_trapezoid', 'default_generator', 'deg2rad', 'deg2rad_', 'dequantize', 'det', 'detach', 'detach_', 'detach_copy', 'device', 'diag', 'diag_embed', 'diagflat', 'diagonal', 'diagonal_copy', 'diagonal_scatter', 'diff', 'digamma', 'dist', 'div', 'divide', 'dot', 'double', 'dropout', 'dropout_', 'dsmm', 'dsplit', 'dstack', 'dtype', 'e', 'einsum', 'embedding', 'embedding_bag', 'embedding_renorm_', 'empty', 'empty_like', 'empty_permuted', 'empty_quantized', 'empty_strided', 'enable_grad', 'eq', 'equal', 'erf', 'erf_', 'erfc', 'erfc_', 'erfinv', 'exp', 'exp2', 'exp2_', 'exp_', 'expand_copy', 'expm1', 'expm1_', 'eye', 'fake_quantize_per_channel_affine', 'fake_quantize_per_tensor_affine', 'feature_alpha_dropout', 'feature_alpha_dropout_', 'feature_dropout', 'feature_dropout_', 'fill', 'fill_', 'finfo', 'fix', 'fix_', 'flatten', 'flip', 'fliplr', 'flipud', 'float', 'float16', 'float32', 'float64', 'float8_e4m3fn', 'float8_e4m3fnuz', 'float8_e5m2', 'float8_e5m2fnuz', 'float8_e8m0fnu', 'float_power', 'floor', 'floor_', 'floor_divide', 'fmax', 'fmin', 'fmod', 'frac', 'frac_', 'frexp', 'frobenius_norm', 'from_dlpack', 'from_file', 'from_jax', 'from_numpy', 'frombuffer', 'full', 'full_like', 'fused_moving_avg_obs_fake_quant', 'gather', 'gcd', 'gcd_', 'ge', 'geqrf', 'ger', 'get_autocast_cpu_dtype', 'get_autocast_dtype', 'get_autocast_gpu_dtype', 'get_autocast_ipu_dtype', 'get_autocast_xla_dtype', 'get_default_device', 'get_default_dtype', 'get_deterministic_debug_mode', 'get_device', 'get_device_module', 'get_file_path', 'get_float32_matmul_precision', 'get_num_interop_threads', 'get_num_threads', 'get_rng_state', 'gradient', 'greater', 'greater_equal', 'grid_sampler', 'grid_sampler_2d', 'grid_sampler_3d', 'group_norm', 'gru', 'gru_cell', 'gt', 'half', 'hamming_window', 'hann_window', 'hardshrink', 'has_lapack', 'has_mkl', 'has_openmp', 'has_spectral', 'hash_tensor', 'heaviside', 'hinge_embedding_loss', 'histc', 'histogram', 'histogramdd', 'hsmm', 'hsplit', 'hspmm', 'hstack', 'hypot', 'i0', 'i0_', 'igamma', 'igammac', 'iinfo', 'imag', 'index_add', 'index_copy', 'index_fill', 'index_put', 'index_put_', 'index_reduce', 'index_select', 'indices_copy', 'inf', 'inference_mode', 'initial_seed', 'inner', 'instance_norm', 'int', 'int16', 'int32', 'int64', 'int8', 'int_repr', 'inverse', 'is_anomaly_check_nan_enabled', 'is_anomaly_enabled', 'is_autocast_cache_enabled', 'is_autocast_cpu_enabled', 'is_autocast_enabled', 'is_autocast_ipu_enabled', 'is_autocast_xla_enabled', 'is_complex', 'is_conj', 'is_deterministic_algorithms_warn_only_enabled', 'is_distributed', 'is_floating_point', 'is_grad_enabled', 'is_inference', 'is_inference_mode_enabled', 'is_neg', 'is_nonzero', 'is_same_size', 'is_signed', 'is_storage', 'is_tensor', 'isclose', 'isfinite', 'isin', 'isinf', 'isnan', 'isneginf', 'isposinf', 'isreal', 'istft', 'jagged', 'kaiser_window', 'kl_div', 'kron', 'kthvalue', 'layer_norm', 'layout', 'lcm', 'lcm_', 'ldexp', 'ldexp_', 'le', 'legacy_contiguous_format', 'lerp', 'less', 'less_equal', 'lgamma', 'linspace', 'lobpcg', 'log', 'log10', 'log10_', 'log1p', 'log1p_', 'log2', 'log2_', 'log_', 'log_softmax', 'logaddexp', 'logaddexp2', 'logcumsumexp', 'logdet', 'logical_and', 'logical_not', 'logical_or', 'logical_xor', 'logit', 'logit_', 'logspace', 'logsumexp', 'long', 'lstm', 'lstm_cell', 'lt', 'lu', 'lu_solve', 'lu_unpack', 'manual_seed', 'margin_ranking_loss', 'masked_fill', 'masked_scatter', 'masked_select', 'matmul', 'matrix_exp', 'matrix_power', 'max', 'max_pool1d', 'max_pool1d_with_indices', 'max_pool2d', 'max_pool3d', 'maximum', 'mean', 'median', 'memory_format', 'meshgrid', 'min', 'minimum', 'mm', 'mode', 'moveaxis', 'movedim', 'msort', 'mul', 'multinomial', 'multiply', 'mv', 'mvlgamma', 'nan', 'nan_to_num', 'nan_to_num_', 'nanmean', 'nanmedian', 'nanquantile', 'nansum', 'narrow', 'narrow_copy', 'native_batch_norm', 'native_channel_shuffle', 'native_dropout', 'native_group_norm', 'native_layer_norm', 'native_norm', 'ne', 'neg', 'neg_', 'negative', 'negative_', 'newaxis', 'nextafter', 'no_grad', 'nonzero', 'nonzero_static', 'norm', 'norm_except_dim', 'normal', 'not_equal', 'nuclear_norm', 'numel', 'ones', 'ones_like', 'orgqr', 'ormqr', 'outer', 'pairwise_distance', 'pca_lowrank', 'pdist', 'per_channel_affine', 'per_channel_affine_float_qparams', 'per_channel_symmetric', 'per_tensor_affine', 'per_tensor_symmetric', 'permute', 'permute_copy', 'pi', 'pinverse', 'pixel_shuffle', 'pixel_unshuffle', 'placement', 'poisson', 'poisson_nll_loss', 'polar', 'polygamma', 'positive', 'pow', 'prelu', 'preserve_format', 'prod', 'promote_types', 'put', 'q_per_channel_axis', 'q_per_channel_scales', 'q_per_channel_zero_points', 'q_scale', 'q_zero_point', 'qint32', 'qint8', 'qr', 'qscheme', 'quantile', 'quantize_per_channel', 'quantize_per_tensor', 'quantize_per_tensor_dynamic', 'quantized_batch_norm', 'quantized_max_pool1d', 'quantized_max_pool2d', 'quantized_max_pool3d', 'quint2x4', 'quint4x2', 'quint8', 'rad2deg', 'rad2deg_', 'rand', 'rand_like', 'randint', 'randint_like', 'randn', 'randn_like', 'randperm', 'range', 'ravel', 'real', 'reciprocal', 'reciprocal_', 'relu', 'relu_', 'remainder', 'renorm', 'repeat_interleave', 'report', 'reshape', 'resize_as_', 'resize_as_sparse_', 'resolve_conj', 'resolve_neg', 'result_type', 'rms_norm', 'rnn_relu', 'rnn_relu_cell', 'rnn_tanh', 'rnn_tanh_cell', 'roll', 'rot90', 'round', 'round_', 'row_indices_copy', 'row_stack', 'rrelu', 'rrelu_', 'rsqrt', 'rsqrt_', 'rsub', 'saddmm', 'scalar_tensor', 'scatter', 'scatter_add', 'scatter_reduce', 'searchsorted', 'seed', 'segment_reduce', 'select', 'select_copy', 'select_scatter', 'selu', 'selu_', 'set_anomaly_enabled', 'set_autocast_cache_enabled', 'set_autocast_cpu_dtype', 'set_autocast_cpu_enabled', 'set_autocast_dtype', 'set_autocast_enabled', 'set_autocast_gpu_dtype', 'set_autocast_ipu_dtype', 'set_autocast_ipu_enabled', 'set_autocast_xla_dtype', 'set_autocast_xla_enabled', 'set_default_device', 'set_default_dtype', 'set_default_tensor_type', 'set_deterministic_debug_mode', 'set_float32_matmul_precision', 'set_grad_enabled', 'set_num_interop_threads', 'set_num_threads', 'set_printoptions', 'set_rng_state', 'sgn', 'short', 'sigmoid', 'sigmoid_', 'sign', 'signbit', 'sin', 'sin_', 'sinc', 'sinc_', 'sinh', 'sinh_', 'slice_copy', 'slice_inverse', 'slice_scatter', 'slogdet', 'smm', 'softmax', 'sort', 'sparse_bsc', 'sparse_bsc_tensor', 'sparse_bsr', 'sparse_bsr_tensor', 'sparse_compressed_tensor', 'sparse_coo', 'sparse_coo_tensor', 'sparse_csc', 'sparse_csc_tensor', 'sparse_csr', 'sparse_csr_tensor', 'split', 'split_copy', 'split_with_sizes', 'split_with_sizes_copy', 'spmm', 'sqrt', 'sqrt_', 'square', 'square_', 'squeeze', 'squeeze_copy', 'sspaddmm', 'stack', 'std', 'std_mean', 'stft', 'strided', 'sub', 'subtract', 'sum', 'svd', 'svd_lowrank', 'swapaxes', 'swapdims', 'sym_constrain_range', 'sym_constrain_range_for_size', 'sym_float', 'sym_int', 'sym_ite', 'sym_max', 'sym_min', 'sym_not', 'sym_sqrt', 'sym_sum', 't', 't_copy', 'take', 'take_along_dim', 'tan', 'tan_', 'tanh', 'tanh_', 'tensor', 'tensor_split', 'tensordot', 'threshold', 'threshold_', 'tile', 'to_dlpack', 'to_jax', 'topk', 'trace', 'transpose', 'transpose_copy', 'trapezoid', 'trapz', 'triangular_solve', 'tril', 'tril_indices', 'triplet_margin_loss', 'triu', 'triu_indices', 'true_divide', 'trunc', 'trunc_', 'typename', 'uint16', 'uint32', 'uint64', 'uint8', 'unbind', 'unbind_copy', 'unflatten', 'unfold_copy', 'unique', 'unique_consecutive', 'unravel_index', 'unsafe_chunk', 'unsafe_split', 'unsafe_split_with_sizes', 'unsqueeze', 'unsqueeze_copy', 'use_deterministic_algorithms', 'values_copy', 'vander', 'var', 'var_mean', 'vdot', 'view_as_complex', 'view_as_complex_copy', 'view_as_real', 'view_as_real_copy', 'view_copy', 'vsplit', 'vstack', 'where', 'while_loop', 'xlogy', 'xlogy_', 'zero_', 'zeros', 'zeros_like', 'DisableTorchFunction', 'DisableTorchFunctionSubclass', 'Event', 'FileCheck', 'Future', 'GradScaler', 'PyTorchFileReader', 'PyTorchFileWriter', 'ScriptFunction', 'ScriptModule', 'Stream', 'alias', 'amp_black_identity', 'amp_white_identity', 'autocast', 'compile', 'fork', 'load', 'save', 'thread_safe_generator', 'vmap', 'wait', 'accelerator', 'amp', 'autograd', 'backends', 'cli', 'compiler', 'cpu', 'cuda', 'distributed', 'distributions', 'env', 'export', 'fft', 'func', 'functional', 'futures', 'fx', 'hub', 'interop', 'jit', 'library', 'linalg', 'masked', 'moe', 'multiprocessing', 'nn', 'ops', 'optim', 'overrides', 'profiler', 'quasirandom', 'random', 'return_types', 'sbp', 'serialization', 'signal', 'sparse', 'special', 'storage', 'testing', 'torch_version', 'types', 'utils', 'version']
