"""Reading libsvm files, as the columns `label` and `features`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.errors import InputError
from fewlabel.tables.pieces import Piece
from fewlabel.tables.text_files import Stretch

LINE = r"^(?P<label>[^\s:]*)(?:\s+qid:\d+)?(?P<pairs>(?:(?:^|\s+)\d{1,9}:[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)*)$"


def pieces(whole: Stretch, has_header: bool, split: bool) -> list[Piece]:
    return [
        Piece(str(whole.file.location), partial(_read, part), frozenset({"label"}), is_speculative=not part.is_whole)
        for part in (whole.split() if split else [whole])
    ]


def _read(stretch: Stretch) -> Iterator[pa.Table]:
    """A feature's number is its index as written, so files that count from 0 and from 1 both work."""
    for lines_before, chunk in stretch.chunks():
        lines = pc.split_pattern(pa.array([chunk]), "\n").flatten()
        lines = pc.utf8_trim_whitespace(pc.replace_substring_regex(lines, "#.*", ""))
        parsed = pc.extract_regex(lines, LINE)
        if parsed.null_count:
            at = pc.index(parsed.is_null(), True).as_py()
            raise InputError(
                f"{stretch.file.location}, line {lines_before + at + 1:,}: {lines[at].as_py()[:60]!r} is not a label "
                "followed by INDEX:VALUE pairs."
            )
        label, pairs = parsed.filter(pc.not_equal(lines, "")).flatten()
        words = pc.ascii_split_whitespace(pc.replace_substring(pairs, ":", " ")).flatten()
        numbers = words.filter(pc.not_equal(words, "")).cast(pa.float64()).to_numpy()
        ends = pa.array(np.cumsum(np.r_[0, pc.count_substring(pairs, ":").to_numpy()]), pa.int32())
        halves = [pa.ListArray.from_arrays(ends, half) for half in (numbers[::2].astype(np.int32), numbers[1::2])]
        label = pc.replace_substring_regex(label, r"^\+", "")
        yield pa.table(
            {
                "label": pc.if_else(pc.equal(label, ""), None, label),
                "features": pa.StructArray.from_arrays(halves, ["indices", "values"]),
            }
        )
