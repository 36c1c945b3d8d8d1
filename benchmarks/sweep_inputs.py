"""The sweep's inputs: synthetic tables of any size and shape."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv as csv
import pyarrow.parquet as pq
from scipy import sparse

from benchmarks.harness import table
from fewlabel_spark.vectors import spark_vectors

_LATENT = 8
_FEW_LABELS = 400
_FILE_ROWS = 200_000
_BATCHES = 10
_WORDS_A_ROW = 30


@dataclass(frozen=True)
class Shape:
    width: int = 16
    classes: int = 4
    format: str = "parquet"
    is_sparse: bool = False


NARROW = Shape()
SHAPES = {
    "CSV": Shape(format="csv"),
    "256 features": Shape(width=256),
    "50 classes": Shape(classes=50),
    "sparse": Shape(width=20_000, is_sparse=True),
}


@dataclass
class Input:
    """The same rows with any of several columns of answers, each written when it is first asked for."""

    folder: Path
    rows: int
    shape: Shape = NARROW

    def __post_init__(self) -> None:
        self._random = random = np.random.default_rng(71)
        self.kind = random.integers(self.shape.classes, size=self.rows)
        centres = 1.2 * np.random.default_rng(72).standard_normal((self.shape.classes, _LATENT))
        self._latent = centres[self.kind] + random.standard_normal((self.rows, _LATENT))
        self.target = self._latent[:, 0] + np.sin(self._latent[:, 1])

    @cached_property
    def features(self) -> np.ndarray | sparse.csr_array:
        width, random = self.shape.width, np.random.default_rng(73)
        if not self.shape.is_sparse:
            mixed = self._latent.astype(np.float32) @ random.standard_normal((_LATENT, width), np.float32)
            return 1 + np.tanh(mixed / 6)
        # As in text: each word is drawn from one of the row's strongest topics, and a few words are far the commonest.
        topics = np.argsort(np.hstack([self._latent, -self._latent]), axis=1)[:, -4:]
        topic = np.take_along_axis(topics, random.integers(4, size=(self.rows, _WORDS_A_ROW)), axis=1)
        rank = ((width // (2 * _LATENT)) ** random.random(topic.shape)).astype(np.int32)
        places = np.repeat(np.arange(self.rows), _WORDS_A_ROW), (rank * 2 * _LATENT + topic).ravel()
        return sparse.csr_array((np.ones(topic.size), places), shape=(self.rows, width))

    def path(self, answers: str) -> Path:
        """A folder of files."""
        folder = self.folder / answers.replace(" ", "-")
        if not folder.exists():
            folder.mkdir(parents=True)
            rows = self._events() if answers == "events" else self._table(self._answers(answers))
            size = self.rows // _BATCHES if answers == "some labels" else _FILE_ROWS
            for start in range(0, self.rows, size):
                file = folder / f"{start:08}.{self.shape.format}"
                (csv.write_csv if self.shape.format == "csv" else pq.write_table)(rows.slice(start, size), file)
                os.utime(file, (start, start))  # A stream waits for a new file to settle.
        return folder

    def _answers(self, answers: str) -> dict[str, pa.Array]:
        number = np.arange(self.rows)
        return {
            "none": {},
            "few labels": {"kind": pa.array(self.kind, mask=number >= _FEW_LABELS)},
            "some labels": {"kind": pa.array(self.kind, mask=number % 10 > 0)},
            "all labels": {"kind": pa.array(self.kind)},
            "some targets": {"target": pa.array(self.target, mask=number % 10 > 0)},
            "all targets": {"target": pa.array(self.target)},
        }[answers]

    def _table(self, answers: dict[str, pa.Array]) -> pa.Table:
        answers = {"id": pa.array(np.arange(self.rows)), **answers}
        if self.shape.is_sparse:
            return pa.table({"features": spark_vectors(self.features), **answers})
        if self.shape.format == "csv":
            return pa.table({f"x{number}": column for number, column in enumerate(self.features.T)} | answers)
        return table(self.features, **answers)

    def _events(self) -> pa.Table:
        """A hundred events a user, among a thousand items that fall into ten tastes."""
        user = self._random.integers(max(self.rows // 100, 20), size=self.rows)
        item = user % 10 * 100 + (100 ** self._random.random(self.rows)).astype(np.int64)
        return pa.table({"user": user, "item": item, "time": np.arange(self.rows)})
