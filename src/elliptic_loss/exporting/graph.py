"""An ONNX graph that is being built."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

# ONNX Runtime's own operators split and hash texts, for which the standard has none.
DOMAINS = {"LabelEncoder": "ai.onnx.ml", "Tokenizer": "com.microsoft", "MurmurHash3": "com.microsoft"}


def declared(name: str, dtype: Any, shape: Sequence[int | str] | None = None) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


class Graph:
    """Nodes and constants. What is asked for twice is made once. No value gets a `reserved` name."""

    def __init__(self, reserved: Sequence[str]) -> None:
        self._names = (name for number in count() if (name := f"~{number}") not in reserved)
        self._constants: dict[Any, TensorProto] = {}
        # The nodes of the graph, and then of each branch or loop that is open, by what they compute.
        self._scopes: list[dict[bytes, NodeProto]] = [{}]

    def name(self) -> str:
        return next(self._names)

    def constant(self, array: np.ndarray) -> str:
        content = tuple(array.flat) if array.dtype == object else hashlib.sha256(array.tobytes()).digest()
        if (key := (array.dtype, array.shape, content)) not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, self.name())
        return self._constants[key].name

    def add(self, operator: str, *inputs: str, outputs: int = 1, **attributes: Any) -> list[str]:
        """Return the names of the node's outputs."""
        node = helper.make_node(operator, inputs, [], domain=DOMAINS.get(operator), **attributes)
        key = node.SerializeToString()
        if not (same := [scope[key] for scope in self._scopes if key in scope]):
            node.output.extend(self.name() for _ in range(outputs))
            self._scopes[-1][key] = node
        return list((same[0] if same else node).output)

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Keep the block's nodes apart, for a branch or a loop that `finished` makes of them."""
        self._scopes.append({})
        try:
            yield
        finally:
            self._scopes.pop()

    def finished(self, inputs: list[ValueInfoProto], outputs: list[tuple[str, ValueInfoProto]]) -> GraphProto:
        """Return the nodes that lead to some values, each of which is to be an output."""
        nodes = [helper.make_node("Identity", [value], [output.name]) for value, output in outputs]
        needed = {value for value, _ in outputs}
        for node in reversed(self._scopes[-1].values()):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(_read_by(node))
        constants = [each for each in self._constants.values() if each.name in needed]
        own = constants if len(self._scopes) == 1 else []
        return helper.make_graph(nodes[::-1], self.name(), inputs, [output for _, output in outputs], own)


def _read_by(node: NodeProto) -> Iterator[str]:
    yield from node.input
    for inner in (inner for attribute in node.attribute for inner in attribute.g.node):
        yield from _read_by(inner)
