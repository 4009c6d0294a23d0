"""Arrays that note in a graph what NumPy is asked to do with them (NEP 13 and NEP 18)."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from onnx import helper

from elliptic_loss.exporting.graph import Graph

_END = 2**62
_OPERATORS = {
    **{name: name.capitalize() for name in ("add", "exp", "log", "sqrt", "sin", "floor", "less", "greater")},
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "negative": "Neg",
    "absolute": "Abs",
    "maximum": "Max",
    "minimum": "Min",
    "matmul": "MatMul",
    "isnan": "IsNaN",
    "isinf": "IsInf",
    "equal": "Equal",
    "less_equal": "LessOrEqual",
    "greater_equal": "GreaterOrEqual",
    "bitwise_and": "And",
    "bitwise_or": "Or",
    "invert": "Not",
}
# Whole numbers are only ever divided when they are not negative.
_COMPOSED: dict[str, Callable[..., Any]] = {
    "square": lambda x: x * x,
    "hypot": lambda x, y: np.sqrt(x * x + y * y),
    "not_equal": lambda x, y: ~(x == y),
    "floor_divide": lambda x, y: np.floor(x / y) if x.dtype.kind == "f" else x.apply("Div", y),
    "remainder": lambda x, y: x - x // y * y,
}


class Traced(NDArrayOperatorsMixin):
    """The value with this `name` in a `graph`.

    NumPy works out each result's type and shape on a `sample`, whose number of rows means nothing.
    """

    def __init__(self, graph: Graph, name: str, sample: Any) -> None:
        self.graph, self.name, sample = graph, name, np.asarray(sample)
        self.sample = (
            np.full(sample.shape, "", object) if sample.dtype.kind in "OU" else np.zeros_like(sample)
        )
        self.shape, self.dtype, self.ndim = sample.shape, self.sample.dtype, sample.ndim

    def __bool__(self) -> bool:
        raise TypeError("An exported graph cannot follow a branch that depends on the rows.")

    def __array__(self, *more: Any, **options: Any) -> np.ndarray:
        raise TypeError("A traced array has no values.")

    def named(self, value: Any, dtype: Any = None) -> str:
        """Return the name in the graph of a traced or a constant value."""
        if isinstance(value, Traced):
            return value.name if dtype is None else value.astype(dtype).name
        array = np.asarray(value, dtype)
        return self.graph.constant(array.astype(object) if array.dtype.kind == "U" else array)

    def apply(self, operator: str, *others: Any, sample: Any = None, **attributes: Any) -> "Traced":
        """Return an operator's result on this and the `others`. It is like this, or like the `sample`."""
        names = [self.name, *map(self.named, others)]
        return _result(self, operator, names, self.sample if sample is None else sample, **attributes)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None) -> Any:
        """An `out` comes from `+=`, which then names a new value."""
        if ufunc.__name__ in _COMPOSED:
            return _COMPOSED[ufunc.__name__](*inputs)
        with np.errstate(all="ignore"):
            sample = ufunc(*(samples := [_sample(each) for each in inputs]))
        if self.dtype == object:
            operator = {"add": "StringConcat", "equal": "Equal"}[ufunc.__name__]
            return _result(self, operator, [self.named(each) for each in inputs], sample)
        compares = sample.dtype == bool
        dtype = np.result_type(*samples) if compares else sample.dtype
        return _result(self, _OPERATORS[ufunc.__name__], [self.named(each, dtype) for each in inputs], sample)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return _FUNCTIONS[function](self, *arguments, **options)

    def __getitem__(self, key: Any) -> "Traced":
        """Take slices, new axes, and constant places along one axis."""
        keys, result = list(key) if isinstance(key, tuple) else [key], self
        if keys[0] is Ellipsis:
            keys[:1] = [slice(None)] * (self.ndim - sum(each is not None for each in keys[1:]))
        for axis, own in reversed(list(enumerate(each for each in keys if each is not None))):
            sample = result.sample[(slice(None),) * axis + (own,)]
            if not isinstance(own, slice):
                if np.ndim(own) == 0 or not np.array_equal(own, range(self.shape[axis])):
                    result = result.apply("Gather", np.asarray(own, np.int64), sample=sample, axis=axis)
            elif own != slice(None):
                ends = [own.start or 0], [_END if own.stop is None else own.stop], [axis], [own.step or 1]
                result = result.apply("Slice", *np.array(ends, np.int64), sample=sample)
        kept = [each for each in keys if each is None or isinstance(each, slice) or np.ndim(each)]
        if new := [axis for axis, each in enumerate(kept) if each is None]:
            result = result.apply("Unsqueeze", new, sample=self.sample[key])
        return result

    def astype(self, dtype: Any, order: str = "K", copy: bool = False) -> "Traced":
        if (dtype := np.dtype(dtype)) == self.dtype:
            return self
        return self.apply(
            "Cast", sample=np.zeros(self.shape, dtype), to=helper.np_dtype_to_tensor_dtype(dtype)
        )

    def reshape(self, *shape: int) -> "Traced":
        """The axis of rows has to be given as −1."""
        return self.apply("Reshape", shape, sample=self.sample.reshape(shape))

    def swapaxes(self, one: int, other: int) -> "Traced":
        order = list(range(self.ndim))
        order[one], order[other] = other, one
        return self.apply("Transpose", sample=self.sample.swapaxes(one, other), perm=order)

    def clip(self, min: Any = None, max: Any = None) -> "Traced":
        if np.isscalar(min) and np.isscalar(max):
            return self.apply("Clip", *np.array([min, max], self.dtype))
        result: Any = self if min is None else np.maximum(self, min)
        return result if max is None else np.minimum(result, max)

    def _reduced(self, name: str, axis: Any, keepdims: bool = False) -> "Traced":
        sample = getattr(self.sample, name)(axis, keepdims=keepdims)
        operator, axes = f"Reduce{name.capitalize()}", np.ravel(axis)
        return self.astype(sample.dtype).apply(operator, axes, sample=sample, keepdims=int(keepdims))

    def sum(self, axis: Any, keepdims: bool = False) -> "Traced":
        return self._reduced("sum", axis, keepdims)

    def mean(self, axis: Any, keepdims: bool = False) -> "Traced":
        return self._reduced("mean", axis, keepdims)

    def max(self, axis: Any, keepdims: bool = False) -> "Traced":
        return self._reduced("max", axis, keepdims)

    def any(self, axis: Any = None) -> "Traced":
        return self.sum(tuple(range(self.ndim)) if axis is None else axis) > 0

    def argmax(self, axis: int) -> "Traced":
        return self.apply("ArgMax", sample=self.sample.argmax(axis), axis=axis, keepdims=0)

    def cumsum(self, axis: int, reverse: bool = False) -> "Traced":
        return self.astype(self.sample.cumsum().dtype).apply("CumSum", axis, reverse=int(reverse))


def in_graph(step: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function the form that a `singledispatch` step takes on traced arrays."""
    return step.register(Traced)


def _sample(value: Any) -> Any:
    """Python's own numbers stay as they are, since they do not widen a type."""
    return value.sample if isinstance(value, Traced) else value if np.isscalar(value) else np.asarray(value)


def _result(
    of: Traced, operator: str, inputs: Sequence[Any], sample: np.ndarray, **attributes: Any
) -> Traced:
    return Traced(of.graph, of.graph.add(operator, *inputs, **attributes)[0], sample)


def _where(of: Traced, condition: Traced, chosen: Any, otherwise: Any) -> Traced:
    sample = np.where(*map(_sample, (condition, chosen, otherwise)))
    inputs = [of.named(condition), of.named(chosen, sample.dtype), of.named(otherwise, sample.dtype)]
    return _result(of, "Where", inputs, sample)


def _concatenate(of: Traced, parts: Sequence[Traced], axis: int = 0) -> Traced:
    if len(parts) == 1:
        return parts[0]
    sample = np.concatenate([part.sample for part in parts], axis)
    return _result(of, "Concat", [of.named(part, sample.dtype) for part in parts], sample, axis=axis)


def _full_like(of: Traced, like: Traced, fill_value: Any, dtype: Any = None) -> Traced:
    sample, shape = np.zeros(like.shape, dtype or like.dtype), of.graph.add("Shape", like.name)
    return _result(of, "Expand", [of.named(fill_value, sample.dtype), *shape], sample)


def _interp(of: Traced, x: Any, knots: Sequence[float], values: Sequence[float]) -> Any:
    ramps = ((x[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
    return np.where(np.isnan(x), x, values[0] + (ramps * np.diff(values)).sum(1))


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.where: _where,
    np.concatenate: _concatenate,
    np.column_stack: lambda of, parts: _concatenate(of, [p[:, None] if p.ndim == 1 else p for p in parts], 1),
    np.full_like: _full_like,
    np.zeros_like: lambda of, like, dtype=None: _full_like(of, like, 0, dtype),
    np.ones_like: partial(_full_like, fill_value=1),
    np.interp: _interp,
    np.take_along_axis: lambda of, values, places, axis: values.apply(
        "GatherElements", places, sample=places.sample.astype(values.dtype), axis=axis
    ),
}
