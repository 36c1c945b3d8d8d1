"""Reading libsvm files, as the columns `label` and `features`."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.tables.pieces import Piece
from fewlabel.tables.text_files import BadRow, Parsed, Stretch, undecoded

_NOT_A_ROW = "is not a label followed by INDEX:VALUE pairs"
_LINES_AT_A_TIME = 10_000
_LINE = (
    r"^(?P<label>[^\s:]*)(?:\s+qid:\d+)?"
    r"(?P<pairs>(?:(?:^|\s+)\d{1,9}:[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)*)$"
)


def pieces(whole: Stretch, has_header: bool, split: bool) -> list[Piece]:
    return whole.pieces(_read, split, untyped=frozenset({"label"}))


def bad_rows(lines: Sequence[str]) -> Iterator[BadRow]:
    for start in range(0, len(lines), _LINES_AT_A_TIME):
        some = lines[start : start + _LINES_AT_A_TIME]
        not_text = [undecoded(line, at) for at, line in enumerate(some, start)]
        yield from filter(None, not_text)
        yield from _matched(pa.array(["" if bad else line for line, bad in zip(some, not_text, strict=True)]), start)[1]


def _matched(lines: pa.Array, lines_before: int) -> tuple[pa.Array, Iterator[BadRow]]:
    """The label and the pairs of each line that is a row, and the others."""
    lines = pc.utf8_trim_whitespace(pc.replace_substring_regex(lines, "#.*", ""))
    parsed = pc.extract_regex(lines, _LINE)
    bad = (
        BadRow(lines_before + at, f"it {_NOT_A_ROW}", f"{lines[at].as_py()[:60]!r} {_NOT_A_ROW}.")
        for at in pc.indices_nonzero(parsed.is_null()).to_pylist()
    )
    return parsed.filter(pc.and_(parsed.is_valid(), pc.not_equal(lines, ""))), bad


def _read(stretch: Stretch) -> Parsed:
    """A feature's number is its index as written, so files that count from 0 and from 1 both work."""
    for lines_before, chunk in stretch.chunks():
        parsed, bad = _matched(pc.split_pattern([chunk], "\n" if "\n" in chunk else "\r").flatten(), lines_before)
        yield from bad
        label, pairs = parsed.flatten()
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
