"""Reading JSON Lines."""

import json
import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.json as arrow_json

from fewlabel.errors import InputError
from fewlabel.tables.pieces import Piece
from fewlabel.tables.text_files import Stretch

_KINDS = {bool: "true or false", int: "a number", float: "a number", str: "text", list: "a list", dict: "an object"}
_TEXT_OR_NAN = re.compile(r'("(?:[^"\\\n]|\\.)*")|NaN')


def pieces(whole: Stretch, has_header: bool, split: bool) -> list[Piece]:
    return [
        Piece(
            str(whole.file.location), partial(_read, part), text_may_hide_types=True, is_speculative=not part.is_whole
        )
        for part in (whole.split() if split else [whole])
    ]


def _read(stretch: Stretch) -> Iterator[pa.Table]:
    for lines_before, chunk in stretch.chunks():
        if "NaN" in chunk:  # as Python writes a gap
            chunk = _TEXT_OR_NAN.sub(lambda found: found[1] or "null", chunk)
        if chunk.strip():
            try:
                yield _parsed(chunk.encode())
            except pa.ArrowInvalid as error:
                raise InputError(f"{stretch.file.location}{_fault(chunk, lines_before) or f': {error}'}") from None


def _parsed(content: bytes) -> pa.Table:
    read = partial(arrow_json.read_json, pa.py_buffer(content), arrow_json.ReadOptions(False, len(content) + 1))
    table = read()
    # Arrow takes text that looks like a date for one, chunk by chunk. That is for `cells` to decide, over all rows.
    if dates := [(field.name, pa.string()) for field in table.schema if pa.types.is_timestamp(field.type)]:
        table = read(arrow_json.ParseOptions(explicit_schema=pa.schema(dates))).select(table.column_names)
    return table


def _fault(chunk: str, lines_before: int) -> str | None:
    """The line that Arrow refused, and why, which its own message does not tell."""
    first_seen: dict[str, tuple[int, object]] = {}
    for number, line in enumerate(chunk.split("\n"), lines_before + 1):
        infinities: list[str] = []
        try:
            row = json.loads(line.strip() or "{}", parse_constant=infinities.append)
        except ValueError:
            row = None
        if not isinstance(row, dict):
            return f", line {number:,}: {line[:60]!r} is not a JSON object. JSON Lines has one whole object a line."
        if infinities:
            return f", line {number:,}: {infinities[0]} cannot be computed with. Correct it, or make it null."
        for name, value in row.items():
            if value is None:
                continue
            first_line, first = first_seen.setdefault(name, (number, value))
            if _KINDS[type(first)] != _KINDS[type(value)]:
                return (
                    f", line {number:,}, column {name!r}: found {value!r:.40}, but line {first_line:,} has "
                    f"{first!r:.40}, which is {_KINDS[type(first)]}. Give the column one type, with null for gaps."
                )
    return None
