"""Reading JSON: an object a line, or one array of objects."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as arrow_json

from fewlabel.errors import InputError
from fewlabel.tables.pieces import Piece
from fewlabel.tables.python_values import MOST_DEPTH, table_of, too_deep
from fewlabel.tables.text_files import Stretch, line_count

_MOST_RECORDS_HELD = 20_000
_TEXT_OR_NAN = re.compile(r'("(?:[^"\\\n]|\\.)*")|NaN')
_ARRAY = re.compile(r"\s*\[(?=\s*(?:[{\]]|$))")
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}\n'))


def pieces(whole: Stretch, has_header: bool, split: bool) -> list[Piece]:
    parts = whole.split() if split else [whole]
    return [
        Piece(str(whole.file.location), partial(_read, part), is_speculative=not part.is_whole)
        for part in (parts if len(parts) == 1 or whole.file.has_lines else [whole])
    ]


def _read(stretch: Stretch) -> Iterator[pa.Table]:
    """Arrow is quick, and Python reads what it refuses: arrays, columns of mixed types, and faults worth naming."""
    origin, chunks = str(stretch.file.location), stretch.chunks()
    for lines_before, chunk in chunks:
        if "\0" in chunk[:4]:
            raise stretch.wrong_encoding()
        if lines_before == 0 and (opening := _ARRAY.match(chunk)):
            rest = chain([chunk[opening.end() :]], (text for _, text in chunks))
            yield from _decoded(rest, origin, line_count(opening[0]), in_array=True)
        elif (table := _parsed_by_arrow(chunk, origin, lines_before)) is None:
            yield from _decoded(iter([chunk]), origin, lines_before, in_array=False)
        else:
            yield table


def _parsed_by_arrow(text: str, origin: str, lines_before: int) -> pa.Table | None:
    if "NaN" in text:  # as Python writes a gap
        text = _TEXT_OR_NAN.sub(lambda found: found[1] or "null", text)
    content = text.encode(errors="replace")
    _refuse_depth(content, origin, lines_before)
    read = partial(arrow_json.read_json, pa.py_buffer(content), arrow_json.ReadOptions(False, len(content) + 1))
    # Arrow crashes on a line that is a bare null.
    if content.lstrip().startswith(b"{"):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            (table := read()).validate()
            # Arrow takes text that looks like a date for one, chunk by chunk, and cannot spell it again.
            if (plain := _without_dates(pa.struct(table.schema))) != pa.struct(table.schema):
                table = read(arrow_json.ParseOptions(explicit_schema=pa.schema(plain)))
            return None if any(map(_may_be_rounded, table.itercolumns())) else table
    return None


def _refuse_depth(content: bytes, origin: str, lines_before: int) -> None:
    """Both parsers recurse, and Arrow would take the process down."""
    if b"\\" in content:
        content = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(content.translate(None, _ALL_BUT_STRUCTURE).replace(b'""', b""), np.uint8)
    is_outside = np.cumsum(marks == ord('"')) % 2 == 0
    # Square brackets differ from braces by one bit.
    depths = np.cumsum(is_outside * ((marks | 32 == ord("{")).astype(int) - (marks | 32 == ord("}"))))
    if (is_deep := depths > MOST_DEPTH).any():
        line = lines_before + np.count_nonzero(marks[: is_deep.argmax()] == ord("\n")) + 1
        raise too_deep(f"{origin}, line {line:,}: the JSON")


def _without_dates(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_dates(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_dates(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    """Arrow turns whole numbers beyond 64 bits, such as some ids, into floats."""
    return bool(column.type == pa.float64() and (pc.max(pc.abs(column)).as_py() or 0) >= 2**63)


def _decoded(chunks: Iterator[str], origin: str, lines_before: int, in_array: bool) -> Iterator[pa.Table]:
    """The records of each chunk of whole lines. One that a chunk's end cuts is read with the next."""
    decode = json.JSONDecoder(parse_constant=_constant, object_pairs_hook=_object).raw_decode
    start_of_value, text, at = re.compile(r"[^\s,]" if in_array else r"\S"), "", 0

    def refuse(problem: str, place: int) -> NoReturn:
        raise InputError(f"{origin}, line {lines_before + line_count(text[:place]) + 1:,}: {problem}") from None

    for chunk in chunks:
        lines_before, text, at, records = lines_before + line_count(text[:at]), text[at:] + chunk, 0, []
        _refuse_depth(text.encode(errors="replace"), origin, lines_before)
        while found := start_of_value.search(text, at):
            at = found.start()
            if in_array and text[at] == "]":
                if (text[at + 1 :] + next(chunks, "")).strip():
                    refuse("more follows the end of the array. Join the arrays, or give each a file.", at)
                in_array, at = False, len(text)
                break
            try:
                record, end = decode(text, at)
            except json.JSONDecodeError as error:
                if in_array and error.pos >= len(text):
                    break
                start = error.pos if in_array else at
                refuse(_not_an_object(text[start : start + 60], f" ({error.msg.removesuffix(' at')})"), start)
            except ValueError as error:
                refuse(str(error), at)
            if not isinstance(record, dict):
                refuse(_not_an_object(text[at:end]), at)
            records.append(record)
            at = end
            if len(records) == _MOST_RECORDS_HELD:  # an array may be one line, of any length
                yield table_of(records)
                records = []
        if records:
            yield table_of(records)
    if in_array:
        refuse("the JSON array is never closed. Check that the file is whole.", len(text))


def _not_an_object(text: str, cause: str = "") -> str:
    line = text[:60].partition("\n")[0]
    return f"{line!r} is not a JSON object{cause}. Give one whole object a line, or one array of objects."


def _constant(name: str) -> None:
    if name != "NaN":
        raise ValueError(f"{name} cannot be computed with. Correct it, or make it null.")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {max(keys, key=keys.count)!r} comes twice in one object. Remove one.")
    return fields
