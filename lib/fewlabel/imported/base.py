"""What an imported model is, and what the user may say of it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import pyarrow as pa

from fewlabel.blocks import Array
from fewlabel.errors import InputError
from fewlabel.options import Options, flag, option
from fewlabel.storage import Location
from fewlabel.tables.part import Part
from fewlabel.tables.table import Table


@dataclass(frozen=True, kw_only=True)
class ImportOptions(Options):
    """Models trained elsewhere."""

    features: tuple[str, ...] = option((), "the columns that the model reads, in its order", metavar="A,B")
    ignore: tuple[str, ...] = option((), "columns that a model without column names does not read", metavar="A,B")
    classes: tuple[str, ...] = option((), "names for the model's classes, in its order", metavar="A,B")
    logits: bool = option(False, "the ONNX model's scores are logits, not probabilities")
    model_output: str | None = option(None, "the ONNX output to use; by default the first ones", metavar="NAME")
    missing: float | None = option(None, "the value that the XGBoost model was told is missing")
    first_index: int | None = option(
        None, "the index of the model's first feature in a libsvm file, where that is ambiguous", at_least=0, at_most=1
    )

    def refuse_foreign(self, format: str) -> None:
        for name, own in {"logits": "ONNX", "model_output": "ONNX", "missing": "XGBoost"}.items():
            if own != format and getattr(self, name) is not self.declarations()[name].default:
                raise InputError(f"{flag(name)} is for {own} models, and this one is {format}. Leave it out.")


@dataclass(frozen=True)
class Outputs:
    """What a model gives for one block. At least one of `predicted` and `scores` is there."""

    predicted: pa.Array | None = None
    """The model's own choice of class, or its value."""
    scores: Array | None = None
    """Rows by outputs."""
    classes: pa.Array | None = None
    """The model's names for the columns of `scores`, if it is known to classify."""
    unseen: int = 0
    """How many rows have a category that the model never saw."""


@dataclass(frozen=True)
class Binding:
    """How a model reads one table."""

    columns: tuple[str, ...]
    """In the model's order."""
    first_index: int = 0
    """The index of the first feature, in a column from libsvm."""


class Predictor(ABC):
    """A model that this process has loaded. Several threads may use it at once."""

    format: ClassVar[str]

    @staticmethod
    def whole(file: Location) -> bytes:
        """The content to send to the workers."""
        return file.read()

    @abstractmethod
    def __init__(self, content: bytes, name: str, options: ImportOptions) -> None: ...

    @property
    @abstractmethod
    def text_inputs(self) -> dict[int, str]:
        """The names, by position, of the inputs whose values count as they are spelled."""

    @abstractmethod
    def bind(self, table: Table) -> Binding: ...

    @abstractmethod
    def predict(self, part: Part, binding: Binding) -> Outputs: ...
