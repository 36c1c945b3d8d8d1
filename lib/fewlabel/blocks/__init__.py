"""Keyed blocks of rows, the jobs that run over them, and the in-process engine."""

from fewlabel.blocks.collection import Blocks
from fewlabel.blocks.dataset import Dataset, Units, home_blocks
from fewlabel.blocks.engine import TASK_BYTES, Engine, Shared
from fewlabel.blocks.local import LocalEngine
from fewlabel.blocks.rows import UNLABELED, Array, Matrix, Rows, grouped, stacked

__all__ = [
    "TASK_BYTES",
    "UNLABELED",
    "Array",
    "Blocks",
    "Dataset",
    "Engine",
    "LocalEngine",
    "Matrix",
    "Rows",
    "Shared",
    "Units",
    "grouped",
    "home_blocks",
    "stacked",
]
