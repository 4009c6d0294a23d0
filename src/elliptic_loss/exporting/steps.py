"""The graph's forms of the functions in `arrays`, and its ways to branch, to look up and to refuse."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from elliptic_loss import arrays
from elliptic_loss.exporting.graph import declared
from elliptic_loss.exporting.tracing import Traced, in_graph
from elliptic_loss.networks.folded import Folded, gelu, outputs_in_batches

_KINDS = {"O": "string", "i": "int64", "f": "float"}


def mapped(keys: Traced, table: Mapping[Any, Any], default: Any) -> Any:
    """Return each key's value in a table, in the type of the `default`: text, a whole number or a float."""
    dtype = np.dtype({str: object, int: np.int64, float: np.float32}[type(default)])
    if not table:
        return np.full_like(keys, default, dtype)
    given, found = _KINDS[keys.dtype.kind], _KINDS[dtype.kind]
    attributes = {f"keys_{given}s": list(table), f"values_{found}s": list(map(type(default), table.values()))}
    sample = np.zeros(keys.shape, dtype)
    return keys.apply("LabelEncoder", sample=sample, **attributes, **{f"default_{found}": default})


def unless(faulty: Any, message: str, values: Any) -> Any:
    """Return the `values`, or stop the run if any row is `faulty`. Its error quotes the `message`."""
    faults = faulty.sum(tuple(range(faulty.ndim)))
    (zero,) = faults.graph.add("Gather", faults.named([0], values.dtype), faults.name, name=message)
    return values + Traced(faults.graph, zero, np.zeros((), values.dtype))


@in_graph(arrays.in_blocks)
def _at_once(first: Any, *more: Any, rows: int, compute: Callable[..., Any]) -> Any:
    return compute(first, *more)


@in_graph(arrays.on_rows)
def _if_any(wanted: Any, *parts: Any, compute: Callable[..., Any], otherwise: Any) -> Any:
    graph, mask = wanted.graph, wanted if otherwise.ndim == 1 else wanted[:, None]
    branches = {}
    for name in "then_branch", "else_branch":
        with graph.nested():
            result = np.where(mask, compute(*parts), otherwise) if name == "then_branch" else otherwise
            output = wanted.named(result, otherwise.dtype), declared(graph.name(), otherwise.dtype)
            branches[name] = graph.finished([], [output])
    return wanted.any().apply("If", sample=otherwise.sample, **branches)


@in_graph(arrays.may_have)
def _always(marks: Any) -> bool:
    return True


@in_graph(arrays.looked_up)
def _gathered(places: Any, table: object) -> Any:
    if isinstance(table, np.ndarray) and table.dtype == object:
        table = np.array(table.tolist())
    rows = table.sample if isinstance(table, Traced) else np.asarray(table)
    (name,) = places.graph.add("Gather", places.named(table), places.name)
    return Traced(places.graph, name, rows[places.sample])


@in_graph(arrays.places_of)
def _places(wanted: Any, keys: np.ndarray) -> Any:
    return mapped(wanted, {key: place for place, key in enumerate(keys.tolist())}, len(keys))


@in_graph(arrays.smallest)
def _smallest(values: Any, count: int) -> Any:
    sample = np.zeros((values.shape[0], count), np.int64)
    if count == 1:
        return values.apply("ArgMin", sample=sample, axis=1)
    _, places = values.graph.add("TopK", values.name, values.named([count]), outputs=2, largest=0)
    return Traced(values.graph, places, sample)


@in_graph(gelu)
def _gelu(h: Any) -> Any:
    return h.apply("Gelu")


@in_graph(outputs_in_batches)
def _outputs(features: Any, network: Folded) -> Iterator[Any]:
    yield np.concatenate([part.outputs(*part.shared(features)) for part in network.parts]).astype(np.float64)
