"""ONNX models, run by ONNX Runtime."""

import os
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Array
from fewlabel.errors import InputError, suggestion
from fewlabel.extras import import_extra
from fewlabel.features.part import Part
from fewlabel.imported.base import ImportOptions, Outputs, Predictor
from fewlabel.imported.columns import dense, matrix, named_columns, ordered_columns, texts
from fewlabel.storage import Location
from fewlabel.tables.table import Table, find_column

_TILE_VALUES = 1 << 16
"""Inputs in one call. A network's layers then stay in the processor's cache, and its memory is bounded."""
_LEAST_TILE_ROWS, _MOST_TILE_ROWS = 64, 4096
_TINY_MODEL_BYTES, _TINY_MODEL_TILES = 2048, 16
"""So small a model has no wide layers, and a call costs much beside its work: it takes many tiles at once."""
_MOST_BYTES = 2**31 - 1
_FATAL_ONLY = 4


def runtime() -> Any:
    # Unless this is set before it starts, ONNX Runtime reports each model's use to its maker.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return import_extra("onnxruntime", "onnx", "An ONNX model")


def _parsed(content: bytes, name: str) -> Any:
    onnx = import_extra("onnx", "onnx", "An ONNX model")
    try:
        return onnx.load_model_from_string(content)
    except import_extra("google.protobuf.message", "onnx", "An ONNX model").DecodeError:
        raise InputError(f"{name} is not a whole ONNX model. Copy it again, or export it again.") from None


def _cause(error: Exception) -> str:
    return str(error).strip().splitlines()[0].rstrip(".")


@dataclass(frozen=True)
class _Input:
    name: str
    dtype: np.dtype[Any]
    batch: int | None
    """Some exporters fix the number of rows."""
    shape: tuple[int, ...]
    """Of one row; -1 for a free size."""

    @staticmethod
    def of(described: Any, model: str) -> "_Input":
        kind = described.type.removeprefix("tensor(").removesuffix(")")
        batch, *shape = [size if isinstance(size, int) and size > 0 else -1 for size in described.shape or (-1, -1)]
        try:
            dtype = np.dtype({"float": "float32", "string": "object"}.get(kind, kind))
        except (TypeError, ValueError):
            dtype = np.dtype("V")
        if dtype.kind == "V" or shape.count(-1) > 1:
            raise InputError(
                f"{model}: the input {described.name!r} is a {described.type} of shape {described.shape}, which a "
                "row cannot fill. Export it as a tensor of numbers or text, with fixed sizes after the first."
            )
        return _Input(described.name, dtype, batch if batch > 0 else None, tuple(shape))

    @property
    def width(self) -> int | None:
        return None if -1 in self.shape else prod(self.shape)

    def read(self, part: Part, columns: tuple[str, ...], first_index: int) -> Any:
        if self.dtype.kind == "O":
            return np.column_stack([texts(part, name).fill_null("").to_numpy(zero_copy_only=False) for name in columns])
        if self.dtype.kind == "f":
            return matrix(part, columns, self.width, self.dtype, first_index)
        values = dense(matrix(part, columns, self.width, np.float64, first_index))
        if (wrong := (values != np.floor(values)).any(axis=1)).any():
            problem = f"the model's input {self.name!r} takes only whole numbers, and no gaps. Correct the row."
            raise part.error(wrong.argmax(), columns[0], problem)
        return values.astype(self.dtype)

    def tile(self, values: Any, start: int, rows: int) -> Array:
        tile = dense(values[start : start + rows])
        if self.batch and len(tile) < rows:
            tile = tile[np.arange(rows) % len(tile)]
        return tile.reshape(len(tile), *self.shape)


class OnnxPredictor(Predictor):
    format = "ONNX"

    @staticmethod
    def whole(file: Location) -> bytes:
        """With any weights that lie in files beside it, as PyTorch exports them."""
        content, onnx = file.read(), import_extra("onnx", "onnx", "An ONNX model")
        model = _parsed(content, str(file))
        if not any(map(onnx.external_data_helper.uses_external_data, model.graph.initializer)):
            return content
        try:
            if not file.is_local:
                raise ValueError("they are read only from a local folder")
            onnx.load_external_data_for_model(model, file.parent.uri)
            if model.ByteSize() > _MOST_BYTES:
                raise ValueError("they exceed the limit of 2 GiB")
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise InputError(
                f"{file} keeps its weights in other files, which cannot be used: {_cause(error)}."
            ) from None
        whole: bytes = model.SerializeToString()
        return whole

    def __init__(self, content: bytes, name: str, options: ImportOptions) -> None:
        library, model = runtime(), _parsed(content, name)
        self._name, self._options, self._classes = name, options, _class_labels(model.graph)
        self._tiles_a_call = _TINY_MODEL_TILES if len(content) <= _TINY_MODEL_BYTES else 1
        _drop_maps(model.graph)
        settings = library.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, _FATAL_ONLY
        try:
            self._session = library.InferenceSession(model.SerializeToString(), settings, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(
                f"ONNX Runtime cannot load {name}: {_cause(error)}. Export it again, or upgrade."
            ) from None
        self._inputs = [_Input.of(each, name) for each in self._session.get_inputs()]

        kinds = {each.name: each.type for each in self._session.get_outputs() if each.type.startswith("tensor")}
        if wanted := options.model_output:
            if wanted not in kinds:
                raise InputError(f"{name} has no output {wanted!r}. {suggestion(wanted, kinds)}")
            kinds, self._classes = {wanted: kinds[wanted]}, None
        if not kinds or not self._inputs:
            raise InputError(f"{name} has no tensor as {'input' if kinds else 'output'}. Export it again.")
        floats = [each for each, kind in kinds.items() if "float" in kind or "double" in kind]
        roles = {"predicted": [each for each in kinds if each not in floats], "scores": floats}
        self._outputs = {role: names[0] for role, names in roles.items() if names}

    @property
    def text_inputs(self) -> dict[int, str]:
        return {at: each.name for at, each in enumerate(self._inputs) if each.dtype.kind == "O"}

    def bind(self, table: Table) -> tuple[str, ...]:
        (first, *others), options = self._inputs, self._options
        is_named = not options.features and first.width == 1 and find_column(table.schema.names, first.name)
        if others or is_named or (self.text_inputs and first.width in (1, None)):
            return named_columns(table, [each.name for each in self._inputs], self.text_inputs, options)
        if self.text_inputs:
            names = [f"{first.name}[{at}]" for at in range(first.width or 1)]
            return named_columns(table, names, range(len(names)), options)
        return ordered_columns(table, first.width, options)

    def predict(self, part: Part, columns: tuple[str, ...]) -> Outputs:
        sources = [columns] if len(self._inputs) == 1 else [(name,) for name in columns]
        inputs = {
            each: each.read(part, own, self._options.first_index)
            for each, own in zip(self._inputs, sources, strict=True)
        }
        free = _TILE_VALUES // max(sum(values.shape[1] for values in inputs.values()), 1)
        rows = self._inputs[0].batch or max(self._tiles_a_call * min(free, _MOST_TILE_ROWS), _LEAST_TILE_ROWS)
        tiles = [self._run(part, inputs, start, rows) for start in range(0, len(part), rows)]
        found = {role: np.concatenate(each)[: len(part)] for role, *each in zip(self._outputs, *tiles, strict=True)}
        predicted, scores = found.get("predicted"), found.get("scores")
        if predicted is not None:
            flat, width = pa.array(predicted.ravel()), predicted.shape[1]
            if width > 1:
                return Outputs(pa.FixedSizeListArray.from_arrays(flat, width))
            predicted = flat
        # Some converters give an SVM a score for each pair of classes.
        if predicted is not None and scores is not None and self._classes and scores.shape[1] != len(self._classes):
            scores = None
        return Outputs(predicted, scores, self._classes if predicted is not None else None)

    def _run(self, part: Part, inputs: dict[_Input, Any], start: int, rows: int) -> list[Array]:
        try:
            feed = {each.name: each.tile(values, start, rows) for each, values in inputs.items()}
            count = len(feed[self._inputs[0].name])
            return [found.reshape(count, -1) for found in self._session.run(list(self._outputs.values()), feed)]
        except Exception as error:
            raise InputError(
                f"{part.place(start)}, or a row soon after: {self._name} fails with: {_cause(error)}. "
                "Check that the columns hold what the model was trained on."
            ) from None


def _class_labels(graph: Any) -> pa.Array | None:
    """Those nearest the outputs, since the members of an ensemble may number the classes."""
    onnx = import_extra("onnx", "onnx", "An ONNX model")
    constants = {each.name: each for each in graph.initializer if each.name.startswith("classes")}
    for node in reversed(graph.node):
        if node.op_type == "ArrayFeatureExtractor" and node.input[0] in constants:
            return pa.array(onnx.numpy_helper.to_array(constants[node.input[0]]).ravel().tolist())
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels_") and (attribute.ints or attribute.strings):
                return pa.array(list(attribute.ints) or [name.decode() for name in attribute.strings])
    return None


def _drop_maps(graph: Any) -> None:
    """Have the model give its matrix of probabilities, not a Python dict for each row."""
    source: dict[str, str] = {}
    for node in list(graph.node):
        if node.op_type == "ZipMap" or (node.op_type == "Identity" and node.input[0] in source):
            source[node.output[0]] = source.get(node.input[0], node.input[0])
            graph.node.remove(node)
    for output in graph.output:
        if output.name in source:
            output.name = source[output.name]
            output.ClearField("type")
