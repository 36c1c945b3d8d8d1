"""What an ONNX graph says of its classes and categories, which no input or output declares."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from fewlabel.extras import import_extra

_KEEP_VALUES = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten")
_PICK_VALUES = ("ArrayFeatureExtractor", "Gather")
_CATEGORY_LISTS = ("cats_strings", "keys_strings")


@dataclass(frozen=True)
class Label:
    """How an output is chosen from the classes."""

    classes: pa.Array | None = None
    """In the order of the scores; None if the output is the number of a score."""
    is_least: bool = False
    """Whether the scores are distances, of which the least wins."""


class OnnxGraph:
    def __init__(self, model: Any) -> None:
        self._onnx, self._model = import_extra("onnx", "onnx", "An ONNX model"), model
        self._makers = {name: node for node in model.graph.node for name in node.output}
        self._initializers = {each.name: each for each in model.graph.initializer}

    def label(self, output: str) -> Label | None:
        """Follows the output back. Other lists of classes may be those of an ensemble's members."""
        if (node := self._maker(output)) is None:
            return None
        if (classes := _listed_classes(node)) is not None:
            return Label(classes) if node.op_type != "ZipMap" and self._source(output) == node.output[0] else None
        if node.op_type in ("ArgMax", "ArgMin"):
            return Label(None, node.op_type == "ArgMin")
        if node.op_type in _PICK_VALUES and self.label(node.input[1]) and (values := self._constant(node.input[0])):
            return Label(pa.array(values))
        if node.op_type == "Where":  # a class, or else the label of outliers
            return self.label(node.input[1]) or self.label(node.input[2])
        return None

    def keys(self, output: str) -> pa.Array | None:
        """The classes, if the output maps them to scores."""
        node = self._maker(output)
        return _listed_classes(node) if node is not None and node.op_type == "ZipMap" else None

    def gap_spelling(self, input: str) -> str:
        """An encoder that was fitted on gaps lists them last, spelled as Python prints them."""
        reached = {input}
        last: set[bytes] = set()
        for node in self._model.graph.node:
            if reached.intersection(node.input):
                lists = [each.strings for each in node.attribute if each.name in _CATEGORY_LISTS and each.strings]
                if any(b"" in each for each in lists):
                    return ""
                last.update(each[-1] for each in lists)
                reached.update(() if lists else node.output)
        return next((spelling for spelling in ("nan", "None") if spelling.encode() in last), "")

    def without_maps(self) -> bytes:
        """The model, changed to give its matrix of scores where it gave a Python dict for each row."""
        graph, opsets = self._model.graph, self._model.opset_import
        maps = [each for each in (*graph.output, *graph.value_info) if self.keys(each.name) is not None]
        for each in maps:
            each.ClearField("type")
        for node in graph.node:
            if node.op_type == "ZipMap":
                node.CopyFrom(self._onnx.helper.make_node("Identity", node.input, node.output))
        if not any(each.domain in ("", "ai.onnx") for each in opsets):
            opsets.append(self._onnx.helper.make_opsetid("", 13))
        content: bytes = self._model.SerializeToString()
        return content

    def _source(self, name: str) -> str:
        while name in self._makers and self._makers[name].op_type in _KEEP_VALUES:
            name = self._makers[name].input[0]
        return name

    def _maker(self, name: str) -> Any:
        return self._makers.get(self._source(name))

    def _constant(self, name: str) -> list[Any]:
        tensor, node = self._initializers.get(self._source(name)), self._maker(name)
        if node is not None and node.op_type == "Constant" and node.attribute[0].name == "value":
            tensor = node.attribute[0].t
        return [] if tensor is None else list(self._onnx.numpy_helper.to_array(tensor).ravel().tolist())


def _listed_classes(node: Any) -> pa.Array | None:
    for attribute in node.attribute:
        if attribute.name.startswith("classlabels_") and (attribute.ints or attribute.strings):
            return pa.array(list(attribute.ints) or [name.decode() for name in attribute.strings])
    return None
