# Written by tools/write_stubs.py.
# pylint: skip-file
# mypy: ignore-errors
import builtins
from collections.abc import Sequence
from typing import Any

from torchshim._tensor.tensor import Tensor as _Tensor

class TensorBase:
    H: _Tensor
    T: _Tensor
    def __abs__(self) -> _Tensor:
        r"""The absolute value."""
    def __add__(self, other: Any) -> Any:
        r"""self + other"""
    def __and__(self, other: Any) -> Any:
        r"""self & other"""
    def __array__(self, dtype: Any = ..., copy: builtins.bool | None = ...) -> Any:
        r"""The tensor for `numpy.asarray`."""
    def __array_wrap__(self, array: Any, context: Any = ..., return_scalar: builtins.bool = ...) -> _Tensor:
        r"""The result of a NumPy function on a tensor, as a tensor. As in PyTorch, bools come back as uint8."""
    def __bool__(self) -> builtins.bool:
        r"""The truth of the only element."""
    def __complex__(self) -> Any:
        r"""The only element, as a Python complex."""
    def __contains__(self, element: Any, /) -> builtins.bool:
        r"""Whether any element equals a number, or the matching element of a tensor."""
    def __deepcopy__(self, memo: Any) -> _Tensor:
        r"""A leaf with a copy of the storage, the gradient and the attributes. Views of one storage stay so."""
    def __delitem__(self, index: Any) -> None:
        r"""Raises, since a tensor cannot shrink."""
    def __div__(self, other: Any) -> Any:
        r"""self / other"""
    def __dlpack__(self, *, stream: Any = ..., max_version: Any = ..., dl_device: Any = ..., copy: builtins.bool | None = ...) -> Any:
        r"""A DLPack capsule on the tensor's memory."""
    def __dlpack_device__(self) -> Any:
        r"""The device, as DLPack names it. A virtual accelerator is the CPU."""
    def __eq__(self, other: Any) -> Any:
        r"""self == other"""
    def __float__(self) -> Any:
        r"""The only element, as a Python float."""
    def __floordiv__(self, other: Any) -> Any:
        r"""self // other"""
    def __format__(self, format_spec: builtins.str) -> builtins.str:
        r"""A plain 0-d tensor formats as its number."""
    def __ge__(self, other: Any) -> Any:
        r"""self >= other"""
    def __getitem__(self, index: Any) -> _Tensor:
        r"""A view for integers, slices, None and an ellipsis; a copy once a tensor, a list or a mask takes part."""
    def __gt__(self, other: Any) -> Any:
        r"""self > other"""
    def __iadd__(self, other: Any) -> Any:
        r"""self += other"""
    def __iand__(self, other: Any) -> Any:
        r"""self &= other"""
    def __idiv__(self, other: Any) -> Any:
        r"""self /= other"""
    def __ifloordiv__(self, other: Any) -> Any:
        r"""self //= other"""
    def __ilshift__(self, other: Any) -> Any:
        r"""self <<= other"""
    def __imod__(self, other: Any) -> Any:
        r"""self %= other"""
    def __imul__(self, other: Any) -> Any:
        r"""self *= other"""
    def __index__(self) -> builtins.int:
        r"""The only element of an integer tensor."""
    def __int__(self) -> Any:
        r"""The only element, as a Python int."""
    def __invert__(self) -> _Tensor:
        r"""~self"""
    def __ior__(self, other: Any) -> Any:
        r"""self |= other"""
    def __ipow__(self, other: Any) -> Any:
        r"""self **= other"""
    def __irshift__(self, other: Any) -> Any:
        r"""self >>= other"""
    def __isub__(self, other: Any) -> Any:
        r"""self -= other"""
    def __iter__(self) -> Any:
        r"""The views along the first dimension."""
    def __itruediv__(self, other: Any) -> Any:
        r"""self /= other"""
    def __ixor__(self, other: Any) -> Any:
        r"""self ^= other"""
    def __le__(self, other: Any) -> Any:
        r"""self <= other"""
    def __lshift__(self, other: Any) -> Any:
        r"""self << other"""
    def __lt__(self, other: Any) -> Any:
        r"""self < other"""
    def __matmul__(self, other: Any) -> Any:
        r"""self @ other"""
    def __mod__(self, other: Any) -> Any:
        r"""self % other"""
    def __mul__(self, other: Any) -> Any:
        r"""self * other"""
    def __ne__(self, other: Any) -> Any:
        r"""self != other"""
    def __neg__(self) -> _Tensor:
        r"""-input."""
    def __or__(self, other: Any) -> Any:
        r"""self | other"""
    def __pos__(self) -> _Tensor:
        r"""The tensor itself."""
    def __pow__(self, other: Any) -> Any:
        r"""self ** other"""
    def __radd__(self, other: Any) -> Any:
        r"""other + self"""
    def __rand__(self, other: Any) -> Any:
        r"""other & self"""
    def __rdiv__(self, other: Any) -> Any:
        r"""other / self"""
    def __reduce_ex__(self, proto: builtins.int) -> Any:
        r"""The tensor for `pickle` and `copy.copy`: its whole storage, its view of it, and its attributes."""
    def __repr__(self, *, tensor_contents: builtins.str | None = ...) -> builtins.str:
        r"""The tensor as text. A subclass may give `tensor_contents` to stand for the elements."""
    def __reversed__(self) -> _Tensor:
        r"""The tensor with its first dimension reversed."""
    def __rfloordiv__(self, other: Any) -> Any:
        r"""other // self"""
    def __rlshift__(self, other: Any) -> Any:
        r"""other << self"""
    def __rmatmul__(self, other: Any) -> Any:
        r"""other @ self"""
    def __rmod__(self, other: Any) -> Any:
        r"""other % self"""
    def __rmul__(self, other: Any) -> Any:
        r"""other * self"""
    def __ror__(self, other: Any) -> Any:
        r"""other | self"""
    def __rpow__(self, other: Any) -> Any:
        r"""other ** self"""
    def __rrshift__(self, other: Any) -> Any:
        r"""other >> self"""
    def __rshift__(self, other: Any) -> Any:
        r"""self >> other"""
    def __rsub__(self, other: Any) -> Any:
        r"""other - self"""
    def __rtruediv__(self, other: Any) -> Any:
        r"""other / self"""
    def __rxor__(self, other: Any) -> Any:
        r"""other ^ self"""
    def __setitem__(self, index: Any, value: Any) -> None:
        r"""Write a number, or a tensor that broadcasts, into the elements that `index` selects."""
    def __sub__(self, other: Any) -> Any:
        r"""self - other"""
    __torch_function__: Any
    def __truediv__(self, other: Any) -> Any:
        r"""self / other"""
    def __xor__(self, other: Any) -> Any:
        r"""self ^ other"""
    _backward_hooks: Any
    _base: _Tensor | None
    def _coalesced_(self, coalesced: builtins.bool) -> _Tensor:
        r"""Say whether a COO tensor is coalesced. Nothing is checked."""
    def _indices(self) -> _Tensor:
        r"""The coordinates of each entry of a COO tensor, coalesced or not."""
    _make_subclass: Any
    _make_wrapper_subclass: Any
    def _nnz(self) -> builtins.int:
        r"""The number of entries of a sparse tensor; in a compressed layout, of each matrix."""
    def _typed_storage(self) -> Any:
        r"""The memory behind the tensor, as elements of its dtype."""
    def _values(self) -> _Tensor:
        r"""The value of each entry of a COO tensor, coalesced or not, without history."""
    def abs(self) -> _Tensor:
        r"""The absolute value."""
    def abs_(self) -> _Tensor:
        r"""The in-place form of `abs`."""
    def absolute(self) -> _Tensor:
        r"""The absolute value."""
    def absolute_(self) -> _Tensor:
        r"""The in-place form of `abs`."""
    def acos(self) -> _Tensor:
        r"""The inverse cosine."""
    def acos_(self) -> _Tensor:
        r"""The in-place form of `acos`."""
    def acosh(self) -> _Tensor:
        r"""The inverse hyperbolic cosine."""
    def acosh_(self) -> _Tensor:
        r"""The in-place form of `acosh`."""
    def add(self, other: Any, *older: Any, alpha: Any = ...) -> _Tensor:
        r"""input + alpha * other."""
    def add_(self, other: Any, *older: Any, alpha: Any = ...) -> _Tensor:
        r"""The in-place form of `add`."""
    def addbmm(self, batch1: _Tensor, batch2: _Tensor, *, beta: Any = ..., alpha: Any = ...) -> _Tensor:
        r"""beta * input + alpha * (batch1 @ batch2).sum(0)."""
    def addbmm_(self, batch1: _Tensor, batch2: _Tensor, *, beta: Any = ..., alpha: Any = ...) -> _Tensor:
        r"""The in-place form of `addbmm`."""
    def addcdiv(self, tensor1: _Tensor, tensor2: _Tensor, *older: Any, value: Any = ...) -> _Tensor:
        r"""input + value * tensor1 / tensor2."""
    def addcdiv_(self, tensor1: _Tensor, tensor2: _Tensor, *older: Any, value: Any = ...) -> _Tensor:
        r"""The in-place form of `addcdiv`."""
    def addcmul(self, tensor1: _Tensor, tensor2: _Tensor, *older: Any, value: Any = ...) -> _Tensor:
        r"""input + value * tensor1 * tensor2."""
    def addcmul_(self, tensor1: _Tensor, tensor2: _Tensor, *older: Any, value: Any = ...) -> _Tensor:
        r"""The in-place form of `addcmul`."""
    def addmm(self, mat1: _Tensor, mat2: _Tensor, *, beta: Any = ..., alpha: Any = ...) -> _Tensor:
        r"""beta * input + alpha * (mat1 @ mat2)."""
    def addmm_(self, mat1: _Tensor, mat2: _Tensor, *, beta: Any = ..., alpha: Any = ...) -> _Tensor:
        r"""The in-place form of `addmm`."""
    def addmv(self, mat: _Tensor, vec: _Tensor, *, beta: Any = ..., alpha: Any = ...) -> _Tensor:
        r"""beta * input + alpha * (mat @ vec)."""
    def addmv_(self, mat: _Tensor, vec: _Tensor, *, beta: Any = ..., alpha: Any = ...) -> _Tensor:
        r"""The in-place form of `addmv`."""
    def addr(self, vec1: _Tensor, vec2: _Tensor, *, beta: Any = ..., alpha: Any = ...) -> _Tensor:
        r"""beta * input + alpha * outer(vec1, vec2)."""
    def addr_(self, vec1: _Tensor, vec2: _Tensor, *, beta: Any = ..., alpha: Any = ...) -> _Tensor:
        r"""The in-place form of `addr`."""
    def adjoint(self) -> _Tensor:
        r"""The conjugate, with the last two dimensions swapped."""
    def all(self, dim: Any = ..., keepdim: builtins.bool = ...) -> _Tensor:
        r"""Whether no element is zero. The result is bool, but uint8 for uint8."""
    def allclose(self, other: _Tensor, rtol: builtins.float = ..., atol: builtins.float = ..., equal_nan: builtins.bool = ...) -> builtins.bool:
        r"""Whether `isclose` holds for every element."""
    def amax(self, dim: Any = ..., keepdim: builtins.bool = ...) -> _Tensor:
        r"""The largest value over some dimensions, or over all. Ties share the gradient."""
    def amin(self, dim: Any = ..., keepdim: builtins.bool = ...) -> _Tensor:
        r"""The smallest value over some dimensions, or over all. Ties share the gradient."""
    def aminmax(self, *, dim: builtins.int | None = ..., keepdim: builtins.bool = ...) -> Any:
        r"""The smallest and the largest value over one dimension, or over all."""
    def angle(self) -> _Tensor:
        r"""The angle in the complex plane; pi for a negative real number."""
    def any(self, dim: Any = ..., keepdim: builtins.bool = ...) -> _Tensor:
        r"""Whether some element is not zero. The result is bool, but uint8 for uint8."""
    def apply_(self, callable: Any) -> _Tensor:
        r"""Replace each element by what a Python function makes of it."""
    def arccos(self) -> _Tensor:
        r"""The inverse cosine."""
    def arccos_(self) -> _Tensor:
        r"""The in-place form of `arccos`."""
    def arccosh(self) -> _Tensor:
        r"""The inverse hyperbolic cosine."""
    def arccosh_(self) -> _Tensor:
        r"""The in-place form of `arccosh`."""
    def arcsin(self) -> _Tensor:
        r"""The inverse sine."""
    def arcsin_(self) -> _Tensor:
        r"""The in-place form of `arcsin`."""
    def arcsinh(self) -> _Tensor:
        r"""The inverse hyperbolic sine."""
    def arcsinh_(self) -> _Tensor:
        r"""The in-place form of `arcsinh`."""
    def arctan(self) -> _Tensor:
        r"""The inverse tangent."""
    def arctan2(self, other: _Tensor) -> _Tensor:
        r"""The angle of the point (other, input)."""
    def arctan2_(self, other: _Tensor) -> _Tensor:
        r"""The in-place form of `arctan2`."""
    def arctan_(self) -> _Tensor:
        r"""The in-place form of `arctan`."""
    def arctanh(self) -> _Tensor:
        r"""The inverse hyperbolic tangent."""
    def arctanh_(self) -> _Tensor:
        r"""The in-place form of `arctanh`."""
    def argmax(self, dim: builtins.int | None = ..., keepdim: builtins.bool = ...) -> _Tensor:
        r"""The index of the first largest element along a dimension, or in the flattened tensor."""
    def argmin(self, dim: builtins.int | None = ..., keepdim: builtins.bool = ...) -> _Tensor:
        r"""The index of the first smallest element along a dimension, or in the flattened tensor."""
    def argsort(self, dim: builtins.int = ..., descending: builtins.bool = ..., *, stable: builtins.bool = ...) -> _Tensor:
        r"""The indices that sort a dimension."""
    def argwhere(self) -> _Tensor:
        r"""Where the tensor is not zero: the positions, one row each."""
    def as_strided(self, size: Sequence[builtins.int], stride: Sequence[builtins.int], storage_offset: builtins.int | None = ...) -> _Tensor:
        r"""Any view of the tensor's storage."""
    def as_strided_(self, size: Sequence[builtins.int], stride: Sequence[builtins.int], storage_offset: builtins.int | None = ...) -> _Tensor:
        r"""The in-place form of `as_strided`."""
    def as_strided_scatter(self, src: _Tensor, size: Sequence[builtins.int], stride: Sequence[builtins.int], storage_offset: builtins.int | None = ...) -> _Tensor:
        r"""A copy, of the whole storage, with `src` at the places of an `as_strided` view."""
    def as_subclass(self, cls: Any) -> Any:
        r"""A view of the whole tensor, with its history, as an instance of another Tensor class."""
    def asin(self) -> _Tensor:
        r"""The inverse sine."""
    def asin_(self) -> _Tensor:
        r"""The in-place form of `asin`."""
    def asinh(self) -> _Tensor:
        r"""The inverse hyperbolic sine."""
    def asinh_(self) -> _Tensor:
        r"""The in-place form of `asinh`."""
    def atan(self) -> _Tensor:
        r"""The inverse tangent."""
    def atan2(self, other: _Tensor) -> _Tensor:
        r"""The angle of the point (other, input)."""
    def atan2_(self, other: _Tensor) -> _Tensor:
        r"""The in-place form of `atan2`."""
    def atan_(self) -> _Tensor:
        r"""The in-place form of `atan`."""
    def atanh(self) -> _Tensor:
        r"""The inverse hyperbolic tangent."""
    def atanh_(self) -> _Tensor:
        r"""The in-place form of `atanh`."""
    def backward(self, gradient: _Tensor | None = ..., retain_graph: builtins.bool | None = ..., create_graph: builtins.bool = ..., inputs: Any = ...) -> None:
        r"""Add this tensor's gradient to the `.grad` of every leaf that it depends on, or only of `inputs`."""
    def baddbmm(self, batch1: _Tensor, batch2: _Tensor, *, beta: Any = ..., alpha: Any = ...) -> _Tensor:
        r"""beta * input + alpha * (batch1 @ batch2)."""
    def baddbmm_(self, batch1: _Tensor, batch2: _Tensor, *, beta: Any = ..., alpha: Any = ...) -> _Tensor:
        r"""The in-place form of `baddbmm`."""
    def bernoulli(self, p: builtins.float | None = ..., *, generator: Any = ...) -> _Tensor:
        r"""Ones with the probabilities in `input`, or with the one probability `p`, and otherwise zeros."""
    def bernoulli_(self, p: Any = ..., *, generator: Any = ...) -> _Tensor:
        r"""Fill with ones, each with probability `p`, and otherwise zeros."""
    def bfloat16(self, memory_format: Any = ...) -> _Tensor:
        r"""The tensor as torch.bfloat16."""
    def bincount(self, weights: _Tensor | None = ..., minlength: builtins.int = ...) -> _Tensor:
        r"""How often each integer from zero up occurs, or the sum of its weights."""
    def bitwise_and(self, other: Any) -> _Tensor:
        r"""input & other."""
    def bitwise_and_(self, other: Any) -> _Tensor:
        r"""The in-place form of `bitwise_and`."""
    def bitwise_left_shift(self, other: Any) -> _Tensor:
        r"""input << other."""
    def bitwise_left_shift_(self, other: Any) -> _Tensor:
        r"""The in-place form of `bitwise_left_shift`."""
    def bitwise_not(self) -> _Tensor:
        r"""~input."""
    def bitwise_not_(self) -> _Tensor:
        r"""The in-place form of `bitwise_not`."""
    def bitwise_or(self, other: Any) -> _Tensor:
        r"""input | other."""
    def bitwise_or_(self, other: Any) -> _Tensor:
        r"""The in-place form of `bitwise_or`."""
    def bitwise_right_shift(self, other: Any) -> _Tensor:
        r"""input >> other."""
    def bitwise_right_shift_(self, other: Any) -> _Tensor:
        r"""The in-place form of `bitwise_right_shift`."""
    def bitwise_xor(self, other: Any) -> _Tensor:
        r"""input ^ other."""
    def bitwise_xor_(self, other: Any) -> _Tensor:
        r"""The in-place form of `bitwise_xor`."""
    def bmm(self, mat2: _Tensor) -> _Tensor:
        r"""The products of two equally long batches of matrices."""
    def bool(self, memory_format: Any = ...) -> _Tensor:
        r"""The tensor as torch.bool."""
    def broadcast_to(self, *sizes: Any, size: Any = ...) -> _Tensor:
        r"""A view in which dimensions of size one repeat to fill a shape."""
    def byte(self, memory_format: Any = ...) -> _Tensor:
        r"""The tensor as torch.uint8."""
    def cauchy_(self, median: builtins.float = ..., sigma: builtins.float = ..., *, generator: Any = ...) -> _Tensor:
        r"""Fill with draws from a Cauchy distribution."""
    def ccol_indices(self) -> _Tensor:
        r"""Where each column of a CSC tensor starts among the entries, and where the last ends."""
    def cdouble(self, memory_format: Any = ...) -> _Tensor:
        r"""The tensor as torch.complex128."""
    def ceil(self) -> _Tensor:
        r"""Round up."""
    def ceil_(self) -> _Tensor:
        r"""The in-place form of `ceil`."""
    def cfloat(self, memory_format: Any = ...) -> _Tensor:
        r"""The tensor as torch.complex64."""
    def chalf(self, memory_format: Any = ...) -> _Tensor:
        r"""The tensor as torch.complex32."""
    def char(self, memory_format: Any = ...) -> _Tensor:
        r"""The tensor as torch.int8."""
    def cholesky(self, upper: builtins.bool = ...) -> _Tensor:
        r"""The older spelling of `linalg.cholesky`."""
    def cholesky_inverse(self, upper: builtins.bool = ...) -> _Tensor:
        r"""The inverse of a matrix, given its Cholesky factor."""
    def cholesky_solve(self, input2: _Tensor, upper: builtins.bool = ...) -> _Tensor:
        r"""Solve A @ X = input, given the Cholesky factor `input2` of A."""
    def chunk(self, chunks: builtins.int, dim: builtins.int = ...) -> builtins.tuple[_Tensor, ...]:
        r"""Views of at most `chunks` pieces of equal size; the last may be smaller."""
    def clamp(self, min: Any = ..., max: Any = ...) -> _Tensor:
        r"""Each element, brought within [min, max]. Either bound may be a number, a tensor or None."""
    def clamp_(self, min: Any = ..., max: Any = ...) -> _Tensor:
        r"""The in-place form of `clamp`."""
    def clamp_max(self, max: Any) -> _Tensor:
        r"""Each element, lowered to at most `max`."""
    def clamp_max_(self, max: Any) -> _Tensor:
        r"""The in-place form of `clamp_max`."""
    def clamp_min(self, min: Any) -> _Tensor:
        r"""Each element, raised to at least `min`."""
    def clamp_min_(self, min: Any) -> _Tensor:
        r"""The in-place form of `clamp_min`."""
    def clip(self, min: Any = ..., max: Any = ...) -> _Tensor:
        r"""Each element, brought within [min, max]. Either bound may be a number, a tensor or None."""
    def clip_(self, min: Any = ..., max: Any = ...) -> _Tensor:
        r"""The in-place form of `clip`."""
    def clone(self, *, memory_format: Any = ...) -> _Tensor:
        r"""A copy with its own storage."""
    def coalesce(self) -> _Tensor:
        r"""A COO tensor with its entries sorted, and those at one place summed; itself if it is coalesced."""
    def col_indices(self) -> _Tensor:
        r"""The column of each entry of a CSR tensor."""
    def conj(self) -> _Tensor:
        r"""A view that shows the complex conjugate; a real tensor itself."""
    def conj_physical(self) -> _Tensor:
        r"""The complex conjugate; a real tensor itself."""
    def conj_physical_(self) -> _Tensor:
        r"""The in-place form of `conj_physical`."""
    def const_data_ptr(self) -> builtins.int:
        r"""The address of the first element."""
    def contiguous(self, memory_format: Any = ...) -> _Tensor:
        r"""The tensor itself if it is contiguous in the given format, else a copy that is."""
    def copy_(self, other: Any, non_blocking: builtins.bool = ...) -> _Tensor:
        r"""Write `other` into the tensor, broadcast, cast and moved as needed."""
    def copysign(self, other: Any) -> _Tensor:
        r"""The size of `input` with the sign of `other`."""
    def copysign_(self, other: Any) -> _Tensor:
        r"""The in-place form of `copysign`."""
    def corrcoef(self) -> _Tensor:
        r"""Pearson's correlation coefficient for each pair of rows."""
    def cos(self) -> _Tensor:
        r"""The cosine."""
    def cos_(self) -> _Tensor:
        r"""The in-place form of `cos`."""
    def cosh(self) -> _Tensor:
        r"""The hyperbolic cosine."""
    def cosh_(self) -> _Tensor:
        r"""The in-place form of `cosh`."""
    def count_nonzero(self, dim: Any = ...) -> _Tensor:
        r"""The number of elements that are not zero."""
    def cov(self, *, correction: builtins.int = ..., fweights: _Tensor | None = ..., aweights: _Tensor | None = ...) -> _Tensor:
        r"""The covariance matrix of the rows. `fweights` count each column so many times, and `aweights` weigh it."""
    def cpu(self, memory_format: Any = ...) -> _Tensor:
        r"""The tensor on the CPU."""
    def cross(self, other: _Tensor, dim: builtins.int | None = ...) -> _Tensor:
        r"""The cross products of the 3-vectors along a dimension, by default the first of length 3."""
    def crow_indices(self) -> _Tensor:
        r"""Where each row of a CSR tensor starts among the entries, and where the last ends."""
    def cuda(self, device: Any = ..., non_blocking: builtins.bool = ..., memory_format: Any = ...) -> _Tensor:
        r"""The tensor on an accelerator, by default the current one."""
    def cummax(self, dim: builtins.int) -> Any:
        r"""The largest element so far, and the last index at which it stood."""
    def cummin(self, dim: builtins.int) -> Any:
        r"""The smallest element so far, and the last index at which it stood."""
    def cumprod(self, dim: builtins.int, *, dtype: Any = ...) -> _Tensor:
        r"""The running product. Integers and bools multiply as int64."""
    def cumprod_(self, dim: builtins.int, *, dtype: Any = ...) -> _Tensor:
        r"""The in-place form of `cumprod`, which keeps the tensor's dtype."""
    def cumsum(self, dim: builtins.int, *, dtype: Any = ...) -> _Tensor:
        r"""The running sum. Integers and bools add up as int64."""
    def cumsum_(self, dim: builtins.int, *, dtype: Any = ...) -> _Tensor:
        r"""The in-place form of `cumsum`, which keeps the tensor's dtype."""
    data: _Tensor
    def data_ptr(self) -> builtins.int:
        r"""The address of the first element."""
    def deg2rad(self) -> _Tensor:
        r"""Degrees as radians."""
    def deg2rad_(self) -> _Tensor:
        r"""The in-place form of `deg2rad`."""
    def dense_dim(self) -> builtins.int:
        r"""The number of dense dimensions: all, or those of one value of a sparse tensor."""
    def dequantize(self) -> Any:
        r"""The float32 numbers that a quantized tensor stands for, or that any other holds. It also takes a list."""
    def det(self) -> _Tensor:
        r"""The determinant of each matrix."""
    def detach(self) -> _Tensor:
        r"""The same view of the same storage, without history."""
    def detach_(self) -> _Tensor:
        r"""Drop the tensor's history."""
    def diag(self, diagonal: builtins.int = ...) -> _Tensor:
        r"""The matrix with a vector on a diagonal, or a copy of a matrix's diagonal."""
    def diag_embed(self, offset: builtins.int = ..., dim1: builtins.int = ..., dim2: builtins.int = ...) -> _Tensor:
        r"""Square matrices in two dimensions, with the last dimension of `input` on a diagonal and zeros elsewhere."""
    def diagflat(self, offset: builtins.int = ...) -> _Tensor:
        r"""The matrix with all the elements of `input` on a diagonal."""
    def diagonal(self, offset: builtins.int = ..., dim1: builtins.int = ..., dim2: builtins.int = ...) -> _Tensor:
        r"""A view of a diagonal of two dimensions, as the last dimension."""
    def diagonal_scatter(self, src: _Tensor, offset: builtins.int = ..., dim1: builtins.int = ..., dim2: builtins.int = ...) -> _Tensor:
        r"""A copy with `src` on a diagonal."""
    def diff(self, n: builtins.int = ..., dim: builtins.int = ..., prepend: _Tensor | None = ..., append: _Tensor | None = ...) -> _Tensor:
        r"""Each element less the one before it, `n` times over. For bools, whether the two differ."""
    def digamma(self) -> _Tensor:
        r"""The derivative of `lgamma`."""
    def digamma_(self) -> _Tensor:
        r"""The in-place form of `digamma`."""
    def dim_order(self, *, ambiguity_check: Any = ...) -> builtins.tuple[builtins.int, ...]:
        r"""The dimensions from the outermost in memory to the innermost."""
    def dist(self, other: _Tensor, p: builtins.float = ...) -> _Tensor:
        r"""The p-norm of input - other."""
    def div(self, other: Any, *, rounding_mode: builtins.str | None = ...) -> _Tensor:
        r"""input / other: as it is, rounded towards zero ('trunc') or rounded down ('floor')."""
    def div_(self, other: Any, *, rounding_mode: builtins.str | None = ...) -> _Tensor:
        r"""The in-place form of `div`."""
    def divide(self, other: Any, *, rounding_mode: builtins.str | None = ...) -> _Tensor:
        r"""input / other: as it is, rounded towards zero ('trunc') or rounded down ('floor')."""
    def divide_(self, other: Any, *, rounding_mode: builtins.str | None = ...) -> _Tensor:
        r"""The in-place form of `divide`."""
    def dot(self, tensor: _Tensor) -> _Tensor:
        r"""The sum of the products of two vectors' elements."""
    def double(self, memory_format: Any = ...) -> _Tensor:
        r"""The tensor as torch.float64."""
    def dsplit(self, indices_or_sections: Any = ..., *, sections: builtins.int | None = ..., indices: Sequence[builtins.int] | None = ...) -> builtins.tuple[_Tensor, ...]:
        r"""`tensor_split` along the third dimension. A number of pieces must divide the size."""
    def element_size(self) -> builtins.int:
        r"""The size of one element in bytes."""
    def eq(self, other: Any) -> _Tensor:
        r"""input == other."""
    def eq_(self, other: Any) -> _Tensor:
        r"""The in-place form of `eq`."""
    def equal(self, other: _Tensor) -> builtins.bool:
        r"""Whether two tensors have the same shape and elements."""
    def erf(self) -> _Tensor:
        r"""The error function."""
    def erf_(self) -> _Tensor:
        r"""The in-place form of `erf`."""
    def erfc(self) -> _Tensor:
        r"""1 - erf(input), accurate for large inputs."""
    def erfc_(self) -> _Tensor:
        r"""The in-place form of `erfc`."""
    def erfinv(self) -> _Tensor:
        r"""The inverse of the error function."""
    def erfinv_(self) -> _Tensor:
        r"""The in-place form of `erfinv`."""
    def exp(self) -> _Tensor:
        r"""e ** input."""
    def exp2(self) -> _Tensor:
        r"""2 ** input."""
    def exp2_(self) -> _Tensor:
        r"""The in-place form of `exp2`."""
    def exp_(self) -> _Tensor:
        r"""The in-place form of `exp`."""
    def expand(self, *sizes: Any, size: Any = ...) -> _Tensor:
        r"""A view in which dimensions of size one repeat. -1 keeps a size."""
    def expand_as(self, other: _Tensor) -> _Tensor:
        r"""A view expanded to the shape of `other`."""
    def expm1(self) -> _Tensor:
        r"""exp(input) - 1, accurate near zero."""
    def expm1_(self) -> _Tensor:
        r"""The in-place form of `expm1`."""
    def exponential_(self, lambd: builtins.float = ..., *, generator: Any = ...) -> _Tensor:
        r"""Fill with draws from the exponential distribution of rate `lambd`."""
    def fill_(self, value: Any) -> _Tensor:
        r"""Set every element to a number, or to the value of a 0-d tensor."""
    def fill_diagonal_(self, fill_value: Any, wrap: builtins.bool = ...) -> _Tensor:
        r"""Set the main diagonal. With `wrap`, that of a tall matrix starts again after one row's gap."""
    def fix(self) -> _Tensor:
        r"""Round towards zero."""
    def fix_(self) -> _Tensor:
        r"""The in-place form of `fix`."""
    def flatten(self, start_dim: builtins.int = ..., end_dim: builtins.int = ...) -> _Tensor:
        r"""Merge the dimensions from `start_dim` to `end_dim` into one."""
    def flip(self, *axes: Any, dims: Any = ...) -> _Tensor:
        r"""A copy with some dimensions reversed."""
    def fliplr(self) -> _Tensor:
        r"""A copy with the second dimension reversed."""
    def flipud(self) -> _Tensor:
        r"""A copy with the first dimension reversed."""
    def float(self, memory_format: Any = ...) -> _Tensor:
        r"""The tensor as torch.float32."""
    def float_power(self, exponent: Any) -> _Tensor:
        r"""input ** exponent, in double precision."""
    def float_power_(self, exponent: Any) -> _Tensor:
        r"""The in-place form of `float_power`, for a tensor that is in double precision already."""
    def floor(self) -> _Tensor:
        r"""Round down."""
    def floor_(self) -> _Tensor:
        r"""The in-place form of `floor`."""
    def floor_divide(self, other: Any) -> _Tensor:
        r"""input / other, rounded down."""
    def floor_divide_(self, other: Any) -> _Tensor:
        r"""The in-place form of `floor_divide`."""
    def fmax(self, other: _Tensor) -> _Tensor:
        r"""The larger of two elements, passing over NaN."""
    def fmin(self, other: _Tensor) -> _Tensor:
        r"""The smaller of two elements, passing over NaN."""
    def fmod(self, other: Any) -> _Tensor:
        r"""The remainder with the sign of `input`, as in C."""
    def fmod_(self, other: Any) -> _Tensor:
        r"""The in-place form of `fmod`."""
    def frac(self) -> _Tensor:
        r"""What rounding towards zero takes away."""
    def frac_(self) -> _Tensor:
        r"""The in-place form of `frac`."""
    def frexp(self) -> Any:
        r"""The mantissa, of a size in [0.5, 1), and the power of two that make up each element."""
    def gather(self, dim: builtins.int, index: _Tensor, *, sparse_grad: builtins.bool = ...) -> _Tensor:
        r"""For each element of `index`, the element of `input` at the same place but with that index along `dim`."""
    def gcd(self, other: _Tensor) -> _Tensor:
        r"""The greatest common divisor."""
    def gcd_(self, other: _Tensor) -> _Tensor:
        r"""The in-place form of `gcd`."""
    def ge(self, other: Any) -> _Tensor:
        r"""input >= other."""
    def ge_(self, other: Any) -> _Tensor:
        r"""The in-place form of `ge`."""
    def geometric_(self, p: builtins.float, *, generator: Any = ...) -> _Tensor:
        r"""Fill with the number of trials up to the first success, where each succeeds with probability `p`."""
    def geqrf(self) -> Any:
        r"""The QR factorisation as LAPACK packs it: R, the reflectors below it, and their scales. It has no gradient."""
    def ger(self, vec2: _Tensor) -> _Tensor:
        r"""The matrix of the products of each element of one vector with each of another."""
    def get_device(self) -> builtins.int:
        r"""The index of the tensor's accelerator, or -1."""
    grad: _Tensor | None
    grad_fn: Any
    def greater(self, other: Any) -> _Tensor:
        r"""input > other."""
    def greater_(self, other: Any) -> _Tensor:
        r"""The in-place form of `greater`."""
    def greater_equal(self, other: Any) -> _Tensor:
        r"""input >= other."""
    def greater_equal_(self, other: Any) -> _Tensor:
        r"""The in-place form of `greater_equal`."""
    def gt(self, other: Any) -> _Tensor:
        r"""input > other."""
    def gt_(self, other: Any) -> _Tensor:
        r"""The in-place form of `gt`."""
    def half(self, memory_format: Any = ...) -> _Tensor:
        r"""The tensor as torch.float16."""
    def hardshrink(self, lambd: Any = ...) -> _Tensor:
        r"""`input`, with zeros where its magnitude is at most `lambd`."""
    def hash_tensor(self, dim: Any = ..., *, keepdim: builtins.bool = ..., mode: builtins.int = ...) -> _Tensor:
        r"""The exclusive or of the elements' bits, each widened to float64 or int64, over some dimensions or over all."""
    def heaviside(self, values: _Tensor) -> _Tensor:
        r"""0 below zero, `values` at zero and 1 above."""
    def heaviside_(self, values: _Tensor) -> _Tensor:
        r"""The in-place form of `heaviside`."""
    def histc(self, bins: builtins.int = ..., min: Any = ..., max: Any = ...) -> _Tensor:
        r"""The counts in equal bins from `min` to `max`, or over the elements' own range if the two are equal."""
    def histogram(self, bins: Any = ..., *, range: Sequence[builtins.float] | None = ..., weight: _Tensor | None = ..., density: builtins.bool = ...) -> Any:
        r"""The counts, or summed weights, in a number of equal bins or between given edges; and the edges."""
    def hsplit(self, indices_or_sections: Any = ..., *, sections: builtins.int | None = ..., indices: Sequence[builtins.int] | None = ...) -> builtins.tuple[_Tensor, ...]:
        r"""`tensor_split` along the second dimension, or a vector's only one. A number of pieces must divide the size."""
    def hypot(self, other: _Tensor) -> _Tensor:
        r"""sqrt(input ** 2 + other ** 2), without overflow."""
    def hypot_(self, other: _Tensor) -> _Tensor:
        r"""The in-place form of `hypot`."""
    def i0(self) -> _Tensor:
        r"""The modified Bessel function I0 (first kind, order 0)."""
    def i0_(self) -> _Tensor:
        r"""The in-place form of `i0`."""
    def igamma(self, other: _Tensor) -> _Tensor:
        r"""The regularized lower incomplete gamma function."""
    def igamma_(self, other: _Tensor) -> _Tensor:
        r"""The in-place form of `igamma`."""
    def igammac(self, other: _Tensor) -> _Tensor:
        r"""The regularized upper incomplete gamma function."""
    def igammac_(self, other: _Tensor) -> _Tensor:
        r"""The in-place form of `igammac`."""
    imag: _Tensor
    def index_add(self, dim: builtins.int, index: _Tensor, source: _Tensor, *, alpha: Any = ...) -> _Tensor:
        r"""A copy with the slices of `source`, times `alpha`, added at some indices of a dimension."""
    def index_add_(self, dim: builtins.int, index: _Tensor, source: _Tensor, *, alpha: Any = ...) -> _Tensor:
        r"""The in-place form of `index_add`."""
    def index_copy(self, dim: builtins.int, index: _Tensor, source: _Tensor) -> _Tensor:
        r"""A copy with the slices of `source` written at some indices of a dimension."""
    def index_copy_(self, dim: builtins.int, index: _Tensor, source: _Tensor) -> _Tensor:
        r"""The in-place form of `index_copy`."""
    def index_fill(self, dim: builtins.int, index: _Tensor, value: Any) -> _Tensor:
        r"""A copy with one value throughout the slices at some indices of a dimension."""
    def index_fill_(self, dim: builtins.int, index: _Tensor, value: Any) -> _Tensor:
        r"""The in-place form of `index_fill`."""
    def index_put(self, indices: Sequence[_Tensor], values: _Tensor, accumulate: builtins.bool = ...) -> _Tensor:
        r"""A copy with `values` written at, or added to, the places that the index tensors give."""
    def index_put_(self, indices: Sequence[_Tensor], values: _Tensor, accumulate: builtins.bool = ...) -> _Tensor:
        r"""The in-place form of `index_put`."""
    def index_reduce(self, dim: builtins.int, index: _Tensor, source: _Tensor, reduce: builtins.str, *, include_self: builtins.bool = ...) -> _Tensor:
        r"""As `index_add`, combining by 'prod', 'mean', 'amax' or 'amin', with or without the old elements."""
    def index_reduce_(self, dim: builtins.int, index: _Tensor, source: _Tensor, reduce: builtins.str, *, include_self: builtins.bool = ...) -> _Tensor:
        r"""The in-place form of `index_reduce`."""
    def index_select(self, dim: builtins.int, index: _Tensor) -> _Tensor:
        r"""The slices at some indices of a dimension."""
    def indices(self) -> _Tensor:
        r"""The coordinates of the entries of a coalesced COO tensor, with a row for each dimension."""
    def inner(self, other: _Tensor) -> _Tensor:
        r"""Contract the last dimensions of two tensors. With a 0-d tensor it is the plain product."""
    def int(self, memory_format: Any = ...) -> _Tensor:
        r"""The tensor as torch.int32."""
    def int_repr(self) -> _Tensor:
        r"""A copy of the codes of a quantized tensor. Those of less than a byte come packed in a vector."""
    def inverse(self) -> _Tensor:
        r"""The inverse of each matrix."""
    def is_coalesced(self) -> builtins.bool:
        r"""Whether the entries of a COO tensor are known to be sorted and distinct."""
    def is_complex(self) -> builtins.bool:
        r"""Whether the dtype is a complex one."""
    def is_conj(self) -> builtins.bool:
        r"""Whether the tensor shows the conjugates of what its memory holds."""
    def is_contiguous(self, memory_format: Any = ...) -> builtins.bool:
        r"""Whether the elements lie densely, in the order of the given format."""
    def is_distributed(self) -> builtins.bool:
        r"""False, as in PyTorch, where no type of tensor answers otherwise."""
    def is_floating_point(self) -> builtins.bool:
        r"""Whether the dtype is a real floating one."""
    is_global: builtins.bool
    def is_inference(self) -> builtins.bool:
        r"""Whether the tensor is barred from autograd."""
    is_ipu: builtins.bool
    is_leaf: builtins.bool
    is_local: builtins.bool
    is_maia: builtins.bool
    is_mkldnn: builtins.bool
    is_mps: builtins.bool
    is_mtia: builtins.bool
    def is_neg(self) -> builtins.bool:
        r"""Whether the tensor shows the negatives of what its memory holds, as the `imag` of a conjugated view does."""
    is_nested: builtins.bool
    def is_nonzero(self) -> builtins.bool:
        r"""Whether the only element is not zero."""
    def is_pinned(self, device: Any = ...) -> builtins.bool:
        r"""Whether the storage came from `pin_memory`."""
    is_quantized: builtins.bool
    def is_same_size(self, other: _Tensor) -> builtins.bool:
        r"""Whether two tensors have one shape."""
    def is_set_to(self, tensor: _Tensor) -> builtins.bool:
        r"""Whether both tensors are the same view of the same storage."""
    def is_shared(self) -> builtins.bool:
        r"""Whether other processes can see the storage."""
    def is_signed(self) -> builtins.bool:
        r"""Whether the dtype has negative numbers."""
    is_sparse: builtins.bool
    is_sparse_csr: builtins.bool
    is_vulkan: builtins.bool
    is_xla: builtins.bool
    is_xpu: builtins.bool
    def isclose(self, other: _Tensor, rtol: builtins.float = ..., atol: builtins.float = ..., equal_nan: builtins.bool = ...) -> _Tensor:
        r"""Where |input - other| <= atol + rtol * |other|."""
    def isfinite(self) -> _Tensor:
        r"""Which elements are neither NaN nor infinite."""
    def isinf(self) -> _Tensor:
        r"""Which elements are infinite."""
    def isnan(self) -> _Tensor:
        r"""Which elements are NaN."""
    def isneginf(self) -> _Tensor:
        r"""Which elements are minus infinity."""
    def isposinf(self) -> _Tensor:
        r"""Which elements are plus infinity."""
    def isreal(self) -> _Tensor:
        r"""Which elements are without an imaginary part."""
    def istft(self, n_fft: builtins.int, hop_length: builtins.int | None = ..., win_length: builtins.int | None = ..., window: _Tensor | None = ..., center: builtins.bool = ..., normalized: builtins.bool = ..., onesided: builtins.bool | None = ..., length: builtins.int | None = ..., return_complex: builtins.bool = ...) -> _Tensor:
        r"""The signal whose `stft` is nearest to the input (*, frequencies, frames), cut or padded to `length`."""
    def item(self) -> Any:
        r"""The only element, as a Python number."""
    itemsize: builtins.int
    def kron(self, other: _Tensor) -> _Tensor:
        r"""The Kronecker product: a copy of `other` for each element of `input`, scaled by it."""
    def kthvalue(self, k: builtins.int, dim: builtins.int = ..., keepdim: builtins.bool = ...) -> Any:
        r"""The `k`-th smallest element along a dimension, counting from one, and its index."""
    def lcm(self, other: _Tensor) -> _Tensor:
        r"""The least common multiple."""
    def lcm_(self, other: _Tensor) -> _Tensor:
        r"""The in-place form of `lcm`."""
    def ldexp(self, other: _Tensor) -> _Tensor:
        r"""input * 2 ** other."""
    def ldexp_(self, other: _Tensor) -> _Tensor:
        r"""The in-place form of `ldexp`."""
    def le(self, other: Any) -> _Tensor:
        r"""input <= other."""
    def le_(self, other: Any) -> _Tensor:
        r"""The in-place form of `le`."""
    def lerp(self, end: _Tensor, weight: Any) -> _Tensor:
        r"""input + weight * (end - input)."""
    def lerp_(self, end: _Tensor, weight: Any) -> _Tensor:
        r"""The in-place form of `lerp`."""
    def less(self, other: Any) -> _Tensor:
        r"""input < other."""
    def less_(self, other: Any) -> _Tensor:
        r"""The in-place form of `less`."""
    def less_equal(self, other: Any) -> _Tensor:
        r"""input <= other."""
    def less_equal_(self, other: Any) -> _Tensor:
        r"""The in-place form of `less_equal`."""
    def lgamma(self) -> _Tensor:
        r"""log |gamma(input)|."""
    def lgamma_(self) -> _Tensor:
        r"""The in-place form of `lgamma`."""
    def log(self) -> _Tensor:
        r"""The natural logarithm."""
    def log10(self) -> _Tensor:
        r"""The logarithm to base 10."""
    def log10_(self) -> _Tensor:
        r"""The in-place form of `log10`."""
    def log1p(self) -> _Tensor:
        r"""log(1 + input), accurate near zero."""
    def log1p_(self) -> _Tensor:
        r"""The in-place form of `log1p`."""
    def log2(self) -> _Tensor:
        r"""The logarithm to base 2."""
    def log2_(self) -> _Tensor:
        r"""The in-place form of `log2`."""
    def log_(self) -> _Tensor:
        r"""The in-place form of `log`."""
    def log_normal_(self, mean: builtins.float = ..., std: builtins.float = ..., *, generator: Any = ...) -> _Tensor:
        r"""Fill with draws whose logarithms are normal with this mean and standard deviation."""
    def log_softmax(self, dim: builtins.int, dtype: Any = ...) -> _Tensor:
        r"""The logarithm of `softmax`, without its underflow."""
    def logaddexp(self, other: _Tensor) -> _Tensor:
        r"""log(exp(input) + exp(other)), without overflow."""
    def logaddexp2(self, other: _Tensor) -> _Tensor:
        r"""log2(2 ** input + 2 ** other), without overflow."""
    def logcumsumexp(self, dim: builtins.int) -> _Tensor:
        r"""log(cumsum(exp(input))), without overflow."""
    def logdet(self) -> _Tensor:
        r"""The logarithm of each determinant; NaN where a real determinant is negative."""
    def logical_and(self, other: _Tensor) -> _Tensor:
        r"""Where both elements are other than zero."""
    def logical_and_(self, other: _Tensor) -> _Tensor:
        r"""The in-place form of `logical_and`."""
    def logical_not(self) -> _Tensor:
        r"""Where the element is zero."""
    def logical_not_(self) -> _Tensor:
        r"""The in-place form of `logical_not`."""
    def logical_or(self, other: _Tensor) -> _Tensor:
        r"""Where at least one element is other than zero."""
    def logical_or_(self, other: _Tensor) -> _Tensor:
        r"""The in-place form of `logical_or`."""
    def logical_xor(self, other: _Tensor) -> _Tensor:
        r"""Where exactly one element is other than zero."""
    def logical_xor_(self, other: _Tensor) -> _Tensor:
        r"""The in-place form of `logical_xor`."""
    def logit(self, eps: Any = ...) -> _Tensor:
        r"""The inverse of `sigmoid`. With `eps` the input is first brought within [eps, 1 - eps]."""
    def logit_(self, eps: Any = ...) -> _Tensor:
        r"""The in-place form of `logit`."""
    def logsumexp(self, dim: Any, keepdim: builtins.bool = ...) -> _Tensor:
        r"""log(sum(exp(input))) over some dimensions, without overflow."""
    def long(self, memory_format: Any = ...) -> _Tensor:
        r"""The tensor as torch.int64."""
    def lt(self, other: Any) -> _Tensor:
        r"""input < other."""
    def lt_(self, other: Any) -> _Tensor:
        r"""The in-place form of `lt`."""
    def lu(self, pivot: builtins.bool = ..., get_infos: builtins.bool = ...) -> builtins.tuple[_Tensor, ...]:
        r"""The older spelling of `linalg.lu_factor`, or with `get_infos` of `linalg.lu_factor_ex`."""
    def lu_solve(self, LU_data: _Tensor, LU_pivots: _Tensor) -> _Tensor:
        r"""The older spelling of `linalg.lu_solve`, with the right-hand side first."""
    mH: _Tensor
    mT: _Tensor
    def map2_(self, x: _Tensor, y: _Tensor, callable: Any) -> _Tensor:
        r"""As `map_`, with two further tensors."""
    def map_(self, other: _Tensor, callable: Any) -> _Tensor:
        r"""Replace each element by what a Python function makes of it and of the matching element of `other`."""
    def masked_fill(self, mask: _Tensor, value: Any) -> _Tensor:
        r"""`input` with `value` wherever `mask` holds."""
    def masked_fill_(self, mask: _Tensor, value: Any) -> _Tensor:
        r"""The in-place form of `masked_fill`."""
    def masked_scatter(self, mask: _Tensor, source: _Tensor) -> _Tensor:
        r"""A copy with the elements of `source`, in order, where the mask is true."""
    def masked_scatter_(self, mask: _Tensor, source: _Tensor) -> _Tensor:
        r"""The in-place form of `masked_scatter`."""
    def masked_select(self, mask: _Tensor) -> _Tensor:
        r"""A vector of the elements where the mask is true. The two broadcast."""
    def matmul(self, other: _Tensor) -> _Tensor:
        r"""The matrix product. A vector counts as a row on the left and a column on the right; batches broadcast."""
    def matrix_exp(self) -> _Tensor:
        r"""The exponential of each square matrix."""
    def matrix_power(self, n: builtins.int) -> _Tensor:
        r"""The product of n copies of each matrix, or of its inverse if n is negative."""
    def max(self, dim: Any = ..., keepdim: builtins.bool = ..., *, other: _Tensor | None = ...) -> Any:
        r"""The largest element; with a dimension, the largest along it and their indices; with a tensor, `maximum`."""
    def maximum(self, other: _Tensor) -> _Tensor:
        r"""The larger of two elements, or NaN if either is. A tie shares the gradient."""
    def mean(self, dim: Any = ..., keepdim: builtins.bool = ..., *, dtype: Any = ...) -> _Tensor:
        r"""The mean over some dimensions, or over all."""
    def median(self, dim: builtins.int | None = ..., keepdim: builtins.bool = ...) -> Any:
        r"""The middle element, or the lower of two; NaN if there is one. With a dimension, also the indices."""
    def min(self, dim: Any = ..., keepdim: builtins.bool = ..., *, other: _Tensor | None = ...) -> Any:
        r"""The smallest element; with a dimension, the smallest along it and their indices; with a tensor, `minimum`."""
    def minimum(self, other: _Tensor) -> _Tensor:
        r"""The smaller of two elements, or NaN if either is. A tie shares the gradient."""
    def mm(self, mat2: _Tensor) -> _Tensor:
        r"""The product of two matrices."""
    def mode(self, dim: builtins.int = ..., keepdim: builtins.bool = ...) -> Any:
        r"""The most frequent element along a dimension, or the smallest of several, and an index of it."""
    def module_load(self, other: _Tensor, assign: builtins.bool = ...) -> _Tensor:
        r"""What is to replace a module's tensor when `other` is loaded: itself with those elements, or else `other`."""
    def moveaxis(self, source: Any, destination: Any) -> _Tensor:
        r"""A view with some dimensions moved to new places. The others keep their order."""
    def movedim(self, source: Any, destination: Any) -> _Tensor:
        r"""A view with some dimensions moved to new places. The others keep their order."""
    def msort(self) -> _Tensor:
        r"""The elements in order along the first dimension."""
    def mul(self, other: Any) -> _Tensor:
        r"""input * other."""
    def mul_(self, other: Any) -> _Tensor:
        r"""The in-place form of `mul`."""
    def multinomial(self, num_samples: builtins.int, replacement: builtins.bool = ..., *, generator: Any = ...) -> _Tensor:
        r"""Indices drawn in proportion to the weights in a vector, or in each row of a matrix."""
    def multiply(self, other: Any) -> _Tensor:
        r"""input * other."""
    def multiply_(self, other: Any) -> _Tensor:
        r"""The in-place form of `multiply`."""
    def mv(self, vec: _Tensor) -> _Tensor:
        r"""The product of a matrix and a vector."""
    def mvlgamma(self, p: builtins.int) -> _Tensor:
        r"""The logarithm of the multivariate gamma function of dimension `p`."""
    def mvlgamma_(self, p: builtins.int) -> _Tensor:
        r"""The in-place form of `mvlgamma`."""
    def nan_to_num(self, nan: Any = ..., posinf: Any = ..., neginf: Any = ...) -> _Tensor:
        r"""Replace NaN and the infinities, by default with zero and the largest and smallest finite numbers."""
    def nan_to_num_(self, nan: Any = ..., posinf: Any = ..., neginf: Any = ...) -> _Tensor:
        r"""The in-place form of `nan_to_num`."""
    def nanmean(self, dim: Any = ..., keepdim: builtins.bool = ..., *, dtype: Any = ...) -> _Tensor:
        r"""The mean of the elements that are not NaN."""
    def nanmedian(self, dim: builtins.int | None = ..., keepdim: builtins.bool = ...) -> Any:
        r"""The median of the elements that are not NaN. With a dimension, also the indices."""
    def nanquantile(self, q: Any, dim: builtins.int | None = ..., keepdim: builtins.bool = ..., *, interpolation: builtins.str = ...) -> _Tensor:
        r"""The quantile of the elements that are not NaN."""
    def nansum(self, dim: Any = ..., keepdim: builtins.bool = ..., *, dtype: Any = ...) -> _Tensor:
        r"""The sum of the elements that are not NaN."""
    def narrow(self, dim: builtins.int, start: Any, length: builtins.int) -> _Tensor:
        r"""The view of `length` indices of a dimension, from `start`."""
    def narrow_copy(self, dim: builtins.int, start: builtins.int, length: builtins.int) -> _Tensor:
        r"""As `narrow`, giving a contiguous copy."""
    nbytes: builtins.int
    def ne(self, other: Any) -> _Tensor:
        r"""input != other."""
    def ne_(self, other: Any) -> _Tensor:
        r"""The in-place form of `ne`."""
    def neg(self) -> _Tensor:
        r"""-input."""
    def neg_(self) -> _Tensor:
        r"""The in-place form of `neg`."""
    def negative(self) -> _Tensor:
        r"""-input."""
    def negative_(self) -> _Tensor:
        r"""The in-place form of `negative`."""
    def new(self, *args: Any, size: Any = ..., device: Any = ...) -> _Tensor:
        r"""A tensor of this one's dtype and device, from sizes or from data."""
    def new_empty(self, *sizes: Any, size: Any = ..., requires_grad: builtins.bool = ..., **options: Any) -> _Tensor:
        r"""A tensor of elements that are yet to be set, by default with this tensor's dtype and device."""
    def new_empty_strided(self, size: Sequence[builtins.int], stride: Sequence[builtins.int], **options: Any) -> _Tensor:
        r"""`empty_strided`, by default with this tensor's dtype and device."""
    def new_full(self, size: Sequence[builtins.int], fill_value: Any, *, requires_grad: builtins.bool = ..., **options: Any) -> _Tensor:
        r"""A tensor with one value everywhere, by default with this tensor's dtype and device."""
    def new_ones(self, *sizes: Any, size: Any = ..., requires_grad: builtins.bool = ..., **options: Any) -> _Tensor:
        r"""A tensor of ones, by default with this tensor's dtype and device."""
    def new_tensor(self, data: Any, *, dtype: Any = ..., device: Any = ..., requires_grad: builtins.bool = ...) -> _Tensor:
        r"""A new tensor with a copy of `data`, by default with this tensor's dtype and device."""
    def new_zeros(self, *sizes: Any, size: Any = ..., requires_grad: builtins.bool = ..., **options: Any) -> _Tensor:
        r"""A tensor of zeros, by default with this tensor's dtype and device."""
    def nextafter(self, other: _Tensor) -> _Tensor:
        r"""The neighbouring float in the direction of `other`."""
    def nextafter_(self, other: _Tensor) -> _Tensor:
        r"""The in-place form of `nextafter`."""
    def nonzero(self, *, as_tuple: builtins.bool = ...) -> Any:
        r"""Where the tensor is not zero: one row for each position, or with `as_tuple` one tensor per dimension."""
    def nonzero_static(self, *, size: builtins.int, fill_value: Any = ...) -> _Tensor:
        r"""The first `size` rows of `nonzero`, padded with `fill_value`. Its shape is known without reading a value."""
    def norm(self, p: Any = ..., dim: Any = ..., keepdim: builtins.bool = ..., dtype: Any = ...) -> _Tensor:
        r"""The vector p-norm over some dimensions, or over all. 'fro' is the 2-norm and 'nuc' the nuclear matrix norm."""
    def normal_(self, mean: builtins.float = ..., std: builtins.float = ..., *, generator: Any = ...) -> _Tensor:
        r"""Fill with draws from a normal distribution."""
    def not_equal(self, other: Any) -> _Tensor:
        r"""input != other."""
    def not_equal_(self, other: Any) -> _Tensor:
        r"""The in-place form of `not_equal`."""
    def numpy(self, *, force: builtins.bool = ...) -> Any:
        r"""A NumPy array that shares the tensor's memory. With `force` the tensor is first detached and moved to the CPU."""
    def orgqr(self, input2: _Tensor) -> _Tensor:
        r"""The older spelling of `linalg.householder_product`."""
    def ormqr(self, input2: _Tensor, input3: _Tensor, left: builtins.bool = ..., transpose: builtins.bool = ...) -> _Tensor:
        r"""Q @ input3 or input3 @ Q, where Q is the product of the reflectors that `geqrf` gives, or its adjoint."""
    def outer(self, vec2: _Tensor) -> _Tensor:
        r"""The matrix of the products of each element of one vector with each of another."""
    output_nr: builtins.int
    def permute(self, *order: Any, dims: Any = ...) -> _Tensor:
        r"""A view with the dimensions in another order."""
    def pin_memory(self, device: Any = ...) -> _Tensor:
        r"""A copy meant for transfer to an accelerator; the tensor itself if it is one."""
    def pinverse(self, rcond: builtins.float = ...) -> _Tensor:
        r"""The older spelling of `linalg.pinv`."""
    placement: Any
    def polygamma(self, n: builtins.int) -> _Tensor:
        r"""The n-th derivative of `digamma`."""
    def polygamma_(self, n: builtins.int) -> _Tensor:
        r"""The in-place form of `polygamma`."""
    def positive(self) -> _Tensor:
        r"""The tensor itself."""
    def pow(self, exponent: Any) -> _Tensor:
        r"""input ** exponent."""
    def pow_(self, exponent: Any) -> _Tensor:
        r"""The in-place form of `pow`."""
    def prelu(self, weight: _Tensor) -> _Tensor:
        r"""`leaky_relu` with the slopes in a tensor: a single one, or one for each channel (dimension 1)."""
    def prod(self, dim: builtins.int | None = ..., keepdim: builtins.bool = ..., *, dtype: Any = ...) -> _Tensor:
        r"""The product over one dimension, or over all. Integers and bools multiply as int64."""
    def put(self, index: _Tensor, source: _Tensor, accumulate: builtins.bool = ...) -> _Tensor:
        r"""A copy with the elements of `source` written at, or added to, some indices of the flattened tensor."""
    def put_(self, index: _Tensor, source: _Tensor, accumulate: builtins.bool = ...) -> _Tensor:
        r"""The in-place form of `put`."""
    def q_per_channel_axis(self) -> Any:
        r"""The dimension along which the scales and zero points vary."""
    def q_per_channel_scales(self) -> Any:
        r"""The step between the codes of each channel."""
    def q_per_channel_zero_points(self) -> Any:
        r"""The code for zero in each channel."""
    def q_scale(self) -> Any:
        r"""The step between the codes of a tensor that is quantized as a whole."""
    def q_zero_point(self) -> Any:
        r"""The code for zero in a tensor that is quantized as a whole."""
    def qr(self, some: builtins.bool = ...) -> Any:
        r"""The older spelling of `linalg.qr`."""
    def qscheme(self) -> Any:
        r"""Which elements of a quantized tensor share a scale and a zero point."""
    def quantile(self, q: Any, dim: builtins.int | None = ..., keepdim: builtins.bool = ..., *, interpolation: builtins.str = ...) -> _Tensor:
        r"""The value below which a share `q` of the elements lies. A vector `q` gives a new first dimension."""
    def rad2deg(self) -> _Tensor:
        r"""Radians as degrees."""
    def rad2deg_(self) -> _Tensor:
        r"""The in-place form of `rad2deg`."""
    def random_(self, a: builtins.int | None = ..., to: Any = ..., *, generator: Any = ..., **bounds: builtins.int) -> _Tensor:
        r"""Fill with integers from [from, to). A single bound is `to`; None means up to the largest that the dtype holds."""
    def ravel(self) -> _Tensor:
        r"""The elements as a contiguous vector: a view if they lie so already."""
    real: _Tensor
    def reciprocal(self) -> _Tensor:
        r"""1 / input."""
    def reciprocal_(self) -> _Tensor:
        r"""The in-place form of `reciprocal`."""
    def record_stream(self, stream: Any) -> None:
        r"""Say that a stream uses the tensor."""
    def register_hook(self, hook: Any) -> Any:
        r"""Call `hook(grad)` with this tensor's whole gradient. It may return a replacement."""
    def register_post_accumulate_grad_hook(self, hook: Any) -> Any:
        r"""Call `hook(tensor)` each time this leaf's `.grad` has been updated."""
    def relu(self) -> _Tensor:
        r"""max(input, 0)."""
    def relu_(self) -> _Tensor:
        r"""The in-place form of `relu`."""
    def remainder(self, other: Any) -> _Tensor:
        r"""input % other, with the sign of `other` as in Python."""
    def remainder_(self, other: Any) -> _Tensor:
        r"""The in-place form of `remainder`."""
    def renorm(self, p: builtins.float, dim: builtins.int, maxnorm: Any) -> _Tensor:
        r"""Scale down each slice along `dim` whose p-norm exceeds `maxnorm`, to that norm."""
    def renorm_(self, p: builtins.float, dim: builtins.int, maxnorm: Any) -> _Tensor:
        r"""The in-place form of `renorm`."""
    def repeat(self, *counts: Any, repeats: Any = ...) -> _Tensor:
        r"""Copies of the tensor side by side, so many along each dimension. Extra counts add leading dimensions."""
    def repeat_interleave(self, repeats: Any = ..., dim: builtins.int | None = ..., *, output_size: builtins.int | None = ...) -> _Tensor:
        r"""Each slice of a dimension, or each element, several times in a row. Counts alone repeat their own indices."""
    requires_grad: builtins.bool
    def requires_grad_(self, requires_grad: builtins.bool = ...) -> _Tensor:
        r"""Have a leaf collect its gradient in `.grad`, or stop."""
    def reshape(self, *sizes: Any, shape: Any = ...) -> _Tensor:
        r"""The same elements in another shape: a view where the strides allow it, else a copy."""
    def reshape_as(self, other: _Tensor) -> _Tensor:
        r"""The tensor in the shape of `other`."""
    def resize(self, *sizes: Any) -> _Tensor:
        r"""The old spelling of `contiguous().view(...)`. The number of elements stays."""
    def resize_(self, *sizes: Any, size: Any = ..., memory_format: Any = ...) -> _Tensor:
        r"""Give the tensor another shape over the same storage, which grows if need be. New elements are zero."""
    def resize_as(self, tensor: _Tensor) -> _Tensor:
        r"""`resize` to the shape of another tensor."""
    def resize_as_(self, the_template: _Tensor, *, memory_format: Any = ...) -> _Tensor:
        r"""`resize_` to the shape of another tensor."""
    def resize_as_sparse_(self, the_template: _Tensor) -> _Tensor:
        r"""`sparse_resize_` to the dimensions of another COO tensor."""
    def resolve_conj(self) -> _Tensor:
        r"""A copy of a conjugated view; any other tensor itself."""
    def resolve_neg(self) -> _Tensor:
        r"""A copy of a negated view; any other tensor itself."""
    def retain_grad(self) -> None:
        r"""Keep the gradient of a tensor that is no leaf in its `.grad`."""
    retains_grad: builtins.bool
    def roll(self, shifts: Any, dims: Any = ...) -> _Tensor:
        r"""A copy shifted along some dimensions, or as if flat. What leaves at one end comes in at the other."""
    def rot90(self, k: builtins.int = ..., dims: Sequence[builtins.int] = ...) -> _Tensor:
        r"""A copy turned by `k` right angles, from the first of two dimensions towards the second."""
    def round(self, *, decimals: builtins.int = ...) -> _Tensor:
        r"""Round to a number of decimal places, and a tie to the even digit."""
    def round_(self, *, decimals: builtins.int = ...) -> _Tensor:
        r"""The in-place form of `round`."""
    def row_indices(self) -> _Tensor:
        r"""The row of each entry of a CSC tensor."""
    def rsqrt(self) -> _Tensor:
        r"""1 / sqrt(input)."""
    def rsqrt_(self) -> _Tensor:
        r"""The in-place form of `rsqrt`."""
    sbp: Any
    def scatter(self, dim: builtins.int, index: _Tensor, src: Any = ..., *, value: Any = ..., reduce: builtins.str | None = ...) -> _Tensor:
        r"""A copy with a number, or the elements of `src`, written where `gather` with this index would read."""
    def scatter_(self, dim: builtins.int, index: _Tensor, src: Any = ..., *, value: Any = ..., reduce: builtins.str | None = ...) -> _Tensor:
        r"""The in-place form of `scatter`."""
    def scatter_add(self, dim: builtins.int, index: _Tensor, src: _Tensor) -> _Tensor:
        r"""A copy with the elements of `src` added where `gather` with this index would read."""
    def scatter_add_(self, dim: builtins.int, index: _Tensor, src: _Tensor) -> _Tensor:
        r"""The in-place form of `scatter_add`."""
    def scatter_reduce(self, dim: builtins.int, index: _Tensor, src: _Tensor, reduce: builtins.str, *, include_self: builtins.bool = ...) -> _Tensor:
        r"""As `scatter_add`, combining by 'sum', 'prod', 'mean', 'amax' or 'amin', with or without the old elements."""
    def scatter_reduce_(self, dim: builtins.int, index: _Tensor, src: _Tensor, reduce: builtins.str, *, include_self: builtins.bool = ...) -> _Tensor:
        r"""The in-place form of `scatter_reduce`."""
    def select(self, dim: builtins.int, index: builtins.int) -> _Tensor:
        r"""The view at one index of a dimension, which is dropped."""
    def select_scatter(self, src: _Tensor, dim: builtins.int, index: builtins.int) -> _Tensor:
        r"""A copy with `src` at one index of a dimension."""
    def set_(self, source: Any = ..., storage_offset: builtins.int | None = ..., size: Any = ..., stride: Any = ...) -> _Tensor:
        r"""Make the tensor a view of another's storage or of a storage. With no source it becomes empty."""
    def sgn(self) -> _Tensor:
        r"""As `sign`; for a complex number, the one of size 1 in its direction."""
    def sgn_(self) -> _Tensor:
        r"""The in-place form of `sgn`."""
    def share_memory_(self) -> _Tensor:
        r"""Move the storage to memory that child processes share."""
    def short(self, memory_format: Any = ...) -> _Tensor:
        r"""The tensor as torch.int16."""
    def sigmoid(self) -> _Tensor:
        r"""The logistic function, 1 / (1 + exp(-input))."""
    def sigmoid_(self) -> _Tensor:
        r"""The in-place form of `sigmoid`."""
    def sign(self) -> _Tensor:
        r"""-1, 0 or 1."""
    def sign_(self) -> _Tensor:
        r"""The in-place form of `sign`."""
    def signbit(self) -> _Tensor:
        r"""Where the sign bit is set, as it is for -0.0."""
    def sin(self) -> _Tensor:
        r"""The sine."""
    def sin_(self) -> _Tensor:
        r"""The in-place form of `sin`."""
    def sinc(self) -> _Tensor:
        r"""sin(pi * input) / (pi * input), and 1 at zero."""
    def sinc_(self) -> _Tensor:
        r"""The in-place form of `sinc`."""
    def sinh(self) -> _Tensor:
        r"""The hyperbolic sine."""
    def sinh_(self) -> _Tensor:
        r"""The in-place form of `sinh`."""
    def slice_inverse(self, src: _Tensor, dim: builtins.int = ..., start: builtins.int | None = ..., end: builtins.int | None = ..., step: builtins.int = ...) -> _Tensor:
        r"""From a slice of `src`, the view of its storage that `src` is."""
    def slice_scatter(self, src: _Tensor, dim: builtins.int = ..., start: builtins.int | None = ..., end: builtins.int | None = ..., step: builtins.int = ...) -> _Tensor:
        r"""A copy with `src` at a slice of a dimension."""
    def slogdet(self) -> Any:
        r"""The sign of each determinant, and the logarithm of its absolute value."""
    def smm(self, mat: _Tensor) -> _Tensor:
        r"""The product of a COO and a dense matrix, as a COO matrix."""
    def softmax(self, dim: builtins.int, dtype: Any = ...) -> _Tensor:
        r"""exp(input), scaled to sum to 1 along a dimension. The input is first converted to `dtype`, if given."""
    def sort(self, dim: builtins.int = ..., descending: builtins.bool = ..., *, stable: builtins.bool | None = ...) -> Any:
        r"""The elements in order along a dimension, and the indices that they came from."""
    def sparse_dim(self) -> builtins.int:
        r"""The number of sparse dimensions. Those of a batch of compressed matrices do not count."""
    def sparse_mask(self, mask: _Tensor) -> _Tensor:
        r"""A sparse tensor with the entries of `mask`, and at each the element of this tensor."""
    def sparse_resize_(self, size: Sequence[builtins.int], sparse_dim: builtins.int, dense_dim: builtins.int) -> _Tensor:
        r"""Give a COO tensor another shape. If it has entries, its dimensions may only grow."""
    def sparse_resize_and_clear_(self, size: Sequence[builtins.int], sparse_dim: builtins.int, dense_dim: builtins.int) -> _Tensor:
        r"""Drop every entry of a COO tensor, and give it another shape."""
    def split(self, split_size: Any, dim: builtins.int = ...) -> builtins.tuple[_Tensor, ...]:
        r"""Views of consecutive pieces, of one size (the last may be smaller) or of the given sizes."""
    def split_with_sizes(self, split_sizes: Sequence[builtins.int], dim: builtins.int = ...) -> builtins.tuple[_Tensor, ...]:
        r"""Views of consecutive pieces with the given sizes."""
    def sqrt(self) -> _Tensor:
        r"""The square root."""
    def sqrt_(self) -> _Tensor:
        r"""The in-place form of `sqrt`."""
    def square(self) -> _Tensor:
        r"""input ** 2."""
    def square_(self) -> _Tensor:
        r"""The in-place form of `square`."""
    def squeeze(self, *dims: Any, dim: Any = ...) -> _Tensor:
        r"""A view without the dimensions of size one, or without those of them that are named."""
    def squeeze_(self, *dims: Any, dim: Any = ...) -> _Tensor:
        r"""The in-place form of `squeeze`."""
    def sspaddmm(self, mat1: _Tensor, mat2: _Tensor, *, beta: Any = ..., alpha: Any = ...) -> _Tensor:
        r"""beta * input + alpha * smm(mat1, mat2), for a COO matrix `input`."""
    def std(self, dim: Any = ..., unbiased: builtins.bool | None = ..., keepdim: builtins.bool = ..., *, correction: builtins.float | None = ...) -> Any:
        r"""The standard deviation over some dimensions, or over all. The divisor is the count less `correction` (1)."""
    def stft(self, n_fft: builtins.int, hop_length: builtins.int | None = ..., win_length: builtins.int | None = ..., window: _Tensor | None = ..., center: builtins.bool = ..., pad_mode: builtins.str = ..., normalized: builtins.bool = ..., onesided: builtins.bool | None = ..., return_complex: builtins.bool | None = ..., align_to_window: builtins.bool | None = ...) -> _Tensor:
        r"""The Fourier transforms of overlapping, windowed frames of a signal (*, T), as (*, frequencies, frames)."""
    def storage(self) -> Any:
        r"""The memory behind the tensor, as elements of its dtype."""
    def storage_type(self) -> Any:
        r"""The class that stands for a storage of the tensor's dtype, such as `FloatStorage`."""
    def sub(self, other: Any, *older: Any, alpha: Any = ...) -> _Tensor:
        r"""input - alpha * other."""
    def sub_(self, other: Any, *older: Any, alpha: Any = ...) -> _Tensor:
        r"""The in-place form of `sub`."""
    def subtract(self, other: Any, *older: Any, alpha: Any = ...) -> _Tensor:
        r"""input - alpha * other."""
    def subtract_(self, other: Any, *older: Any, alpha: Any = ...) -> _Tensor:
        r"""The in-place form of `subtract`."""
    def sum(self, dim: Any = ..., keepdim: builtins.bool = ..., *, dtype: Any = ...) -> _Tensor:
        r"""The sum over some dimensions, or over all. Integers and bools add up as int64."""
    def sum_to_size(self, *sizes: Any, size: Any = ...) -> _Tensor:
        r"""Sum down to a shape that would broadcast to this tensor's."""
    def svd(self, some: builtins.bool = ..., compute_uv: builtins.bool = ...) -> Any:
        r"""The older form of `linalg.svd`: it returns V and not Vh, and zeros for both bases without `compute_uv`."""
    def swapaxes(self, axis0: builtins.int, axis1: builtins.int) -> _Tensor:
        r"""A view with two dimensions swapped."""
    def swapaxes_(self, axis0: builtins.int, axis1: builtins.int) -> _Tensor:
        r"""The in-place form of `swapaxes`."""
    def swapdims(self, dim0: builtins.int, dim1: builtins.int) -> _Tensor:
        r"""A view with two dimensions swapped."""
    def swapdims_(self, dim0: builtins.int, dim1: builtins.int) -> _Tensor:
        r"""The in-place form of `swapdims`."""
    def t(self) -> _Tensor:
        r"""The transpose of a matrix. A vector or a scalar stays as it is."""
    def t_(self) -> _Tensor:
        r"""The in-place form of `t`."""
    def take(self, index: _Tensor) -> _Tensor:
        r"""The elements at some indices of the flattened tensor, in the shape of `index`."""
    def take_along_dim(self, indices: _Tensor, dim: builtins.int | None = ...) -> _Tensor:
        r"""As `gather`, with the other dimensions broadcast and indices wrapped round. Without `dim`, both are flattened."""
    def tan(self) -> _Tensor:
        r"""The tangent."""
    def tan_(self) -> _Tensor:
        r"""The in-place form of `tan`."""
    def tanh(self) -> _Tensor:
        r"""The hyperbolic tangent."""
    def tanh_(self) -> _Tensor:
        r"""The in-place form of `tanh`."""
    def tensor_split(self, indices_or_sections: Any = ..., dim: builtins.int = ..., *, sections: builtins.int | None = ..., indices: Sequence[builtins.int] | None = ..., tensor_indices_or_sections: _Tensor | None = ...) -> builtins.tuple[_Tensor, ...]:
        r"""Views of a number of pieces whose sizes differ by at most one, or of the pieces between some indices."""
    def tile(self, *counts: Any, dims: Any = ...) -> _Tensor:
        r"""As `repeat`, where counts that are missing at the front are one."""
    def to(self, *args: Any, **kwargs: Any) -> _Tensor:
        r"""The tensor with another device, dtype or memory format; itself if nothing changes and `copy` is not set."""
    def to_dense(self, dtype: Any = ..., *, masked_grad: builtins.bool | None = ...) -> _Tensor:
        r"""The tensor with every element stored. Unless `masked_grad` is False, only the entries get a gradient."""
    def to_global(self, placement: Any = ..., sbp: Any = ..., *, grad_sbp: Any = ...) -> _Tensor:
        r"""A global tensor. A local tensor is this rank's piece of it; a global one moves, and keeps what is left out."""
    def to_local(self) -> _Tensor:
        r"""This rank's piece of a global tensor. A local tensor is returned as it is."""
    def to_sparse(self, sparse_dim: builtins.int | None = ..., *, layout: Any = ..., blocksize: Any = ..., dense_dim: builtins.int | None = ...) -> _Tensor:
        r"""The tensor in a sparse layout, by default COO. Of a dense one, the slices that are not all zero are stored."""
    def to_sparse_bsc(self, blocksize: Any, dense_dim: builtins.int | None = ...) -> _Tensor:
        r"""The tensor with compressed columns of blocks."""
    def to_sparse_bsr(self, blocksize: Any, dense_dim: builtins.int | None = ...) -> _Tensor:
        r"""The tensor with compressed rows of blocks."""
    def to_sparse_coo(self) -> _Tensor:
        r"""The tensor with the coordinates of each entry."""
    def to_sparse_csc(self, dense_dim: builtins.int | None = ...) -> _Tensor:
        r"""The tensor with compressed columns."""
    def to_sparse_csr(self, dense_dim: builtins.int | None = ...) -> _Tensor:
        r"""The tensor with compressed rows."""
    def tolist(self) -> Any:
        r"""The elements as nested lists of Python numbers."""
    def topk(self, k: builtins.int, dim: builtins.int = ..., largest: builtins.bool = ..., sorted: builtins.bool = ...) -> Any:
        r"""The top `k` values of a dimension, or without `largest` the bottom `k`, and their indices."""
    def trace(self) -> _Tensor:
        r"""The sum of a matrix's diagonal. Integers add up as int64."""
    def transpose(self, dim0: builtins.int, dim1: builtins.int) -> _Tensor:
        r"""A view with two dimensions swapped."""
    def transpose_(self, dim0: builtins.int, dim1: builtins.int) -> _Tensor:
        r"""The in-place form of `transpose`."""
    def triangular_solve(self, A: _Tensor, upper: builtins.bool = ..., transpose: builtins.bool = ..., unitriangular: builtins.bool = ...) -> Any:
        r"""The older spelling of `linalg.solve_triangular`, with the right-hand side first. It also returns a copy of A."""
    def tril(self, diagonal: Any = ...) -> _Tensor:
        r"""A copy with zeros above a diagonal of the last two dimensions."""
    def tril_(self, diagonal: Any = ...) -> _Tensor:
        r"""The in-place form of `tril`."""
    def triu(self, diagonal: Any = ...) -> _Tensor:
        r"""A copy with zeros below a diagonal of the last two dimensions."""
    def triu_(self, diagonal: Any = ...) -> _Tensor:
        r"""The in-place form of `triu`."""
    def true_divide(self, other: Any) -> _Tensor:
        r"""input / other, as a float also for integers."""
    def true_divide_(self, other: Any) -> _Tensor:
        r"""The in-place form of `true_divide`."""
    def trunc(self) -> _Tensor:
        r"""Round towards zero."""
    def trunc_(self) -> _Tensor:
        r"""The in-place form of `trunc`."""
    def type(self, dtype: Any = ..., non_blocking: builtins.bool = ..., *, memory_format: Any = ...) -> Any:
        r"""The name of the tensor's type, such as 'torch.FloatTensor'; or, given a type or a dtype, the tensor as that."""
    def type_as(self, other: _Tensor) -> _Tensor:
        r"""The tensor with the dtype and device of `other`."""
    def unbind(self, dim: builtins.int = ...) -> builtins.tuple[_Tensor, ...]:
        r"""The view at each index of a dimension."""
    def unflatten(self, dim: builtins.int, sizes: Sequence[builtins.int]) -> _Tensor:
        r"""Split one dimension into several."""
    def unfold(self, dimension: builtins.int, size: builtins.int, step: builtins.int) -> _Tensor:
        r"""A view of the windows of `size` elements, `step` apart, along a dimension."""
    def uniform_(self, a: builtins.float = ..., to: builtins.float = ..., *, generator: Any = ..., **bounds: builtins.float) -> _Tensor:
        r"""Fill with draws from the uniform distribution on [from, to)."""
    def unique(self, sorted: builtins.bool = ..., return_inverse: builtins.bool = ..., return_counts: builtins.bool = ..., dim: builtins.int | None = ...) -> Any:
        r"""The distinct elements, or slices along `dim`; if asked, also each one's index among them, and their counts."""
    def unique_consecutive(self, return_inverse: builtins.bool = ..., return_counts: builtins.bool = ..., dim: builtins.int | None = ...) -> Any:
        r"""As `unique`, dropping only what equals its neighbour."""
    def unsafe_chunk(self, chunks: builtins.int, dim: builtins.int = ...) -> builtins.tuple[_Tensor, ...]:
        r"""The same as `chunk`, whose pieces may always be written to here."""
    def unsafe_split(self, split_size: builtins.int, dim: builtins.int = ...) -> builtins.tuple[_Tensor, ...]:
        r"""The same as `split`, whose pieces may always be written to here."""
    def unsafe_split_with_sizes(self, split_sizes: Sequence[builtins.int], dim: builtins.int = ...) -> builtins.tuple[_Tensor, ...]:
        r"""The same as `split_with_sizes`, whose pieces may always be written to here."""
    def unsqueeze(self, dim: builtins.int) -> _Tensor:
        r"""A view with a new dimension of size one."""
    def unsqueeze_(self, dim: builtins.int) -> _Tensor:
        r"""The in-place form of `unsqueeze`."""
    def untyped_storage(self) -> Any:
        r"""The bytes behind the tensor."""
    def values(self) -> _Tensor:
        r"""The value of each entry of a coalesced sparse tensor, on its memory."""
    def var(self, dim: Any = ..., unbiased: builtins.bool | None = ..., keepdim: builtins.bool = ..., *, correction: builtins.float | None = ...) -> Any:
        r"""The variance over some dimensions, or over all. The divisor is the count less `correction` (1)."""
    def vdot(self, other: _Tensor) -> _Tensor:
        r"""As `dot`, with the first vector conjugated."""
    def view(self, *shape: Any, size: Any = ..., dtype: Any = ...) -> _Tensor:
        r"""The same elements in another shape, or the same bytes as another dtype."""
    def view_as(self, other: _Tensor) -> _Tensor:
        r"""A view in the shape of `other`."""
    def vsplit(self, indices_or_sections: Any = ..., *, sections: builtins.int | None = ..., indices: Sequence[builtins.int] | None = ...) -> builtins.tuple[_Tensor, ...]:
        r"""`tensor_split` along the first dimension. A number of pieces must divide the size."""
    def where(self, condition: _Tensor, other: Any) -> _Tensor:
        r"""This tensor where `condition` holds, and `other` elsewhere."""
    def xlogy(self, other: Any) -> _Tensor:
        r"""input * log(other), and zero where `input` is."""
    def xlogy_(self, other: Any) -> _Tensor:
        r"""The in-place form of `xlogy`."""
    def zero_(self) -> _Tensor:
        r"""Set every element to zero."""
