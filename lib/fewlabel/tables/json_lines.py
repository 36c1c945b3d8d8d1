"""Reading JSON: an object a line, or one array of objects."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json as arrow_json

from fewlabel.tables.pieces import Piece
from fewlabel.tables.python_values import MOST_DEPTH, TOO_DEEP, table_of
from fewlabel.tables.text_files import BadRow, Parsed, Stretch, line_count, undecoded

_MOST_RECORDS_HELD = 20_000
_TEXT_OR_NAN = re.compile(r'("(?:[^"\\\n]|\\.)*")|NaN')
_ARRAY = re.compile(r"\s*\[(?=\s*(?:[{\]]|$))")
_VALUE, _ELEMENT = re.compile(r"\S"), re.compile(r"[^\s,]")
_NOT_AN_OBJECT = "is not a JSON object"
_BARE_NULL = re.compile(rb"\n[ \t]*null")
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}\n'))


def pieces(whole: Stretch, has_header: bool, split: bool) -> list[Piece]:
    return whole.pieces(_read, split and len(whole.split()) > 1 and whole.file.has_lines)


def bad_rows(lines: Sequence[str]) -> Iterator[BadRow]:
    """Of a file with an object a line. Where a key's values are of several kinds, only the commonest is kept."""
    rows: dict[int, dict[str, str]] = {}
    usual: dict[str, Counter[str]] = defaultdict(Counter)
    for at, line in enumerate(lines):
        if bad := undecoded(line, at):
            yield bad
            continue
        match list(_records(iter([line.strip()]), at, in_array=False)):
            case [dict() as record]:
                rows[at] = {name: _kind(value) for name, value in record.items() if value is not None}
                for name, kind in rows[at].items():
                    usual[name][kind] += 1
            case [BadRow() as bad]:
                yield bad
            case [_, *_]:
                yield _not_an_object(at, line)
    commonest = {name: kinds.most_common(1)[0][0] for name, kinds in usual.items()}
    for at, kinds in rows.items():
        if odd := [name for name, kind in kinds.items() if kind != commonest[name]]:
            yield BadRow(at, f"{odd[0]!r} is {kinds[odd[0]]}, where other rows have {commonest[odd[0]]}")


def _kind(value: object) -> str:
    if isinstance(value, list):
        return "a list of " + " and ".join(sorted({_kind(item) for item in value if item is not None}) or ["a number"])
    return {bool: "true or false", str: "text", dict: "an object"}.get(type(value), "a number")


def _read(stretch: Stretch) -> Parsed:
    """Arrow is quick, and Python reads what it refuses: arrays, columns of mixed types, and faults worth naming."""
    chunks = stretch.chunks()
    for lines_before, chunk in chunks:
        stretch.refuse_wide_characters(chunk)
        if lines_before == 0 and (opening := _ARRAY.match(chunk)):
            rest = chain([chunk[opening.end() :]], (text for _, text in chunks))
            yield from _in_tables(_records(rest, line_count(opening[0]), in_array=True))
        elif (table := _parsed_by_arrow(chunk)) is None:
            yield from _in_tables(_records(iter([chunk]), lines_before, in_array=False))
        else:
            yield table


def _parsed_by_arrow(text: str) -> pa.Table | None:
    if "NaN" in text:  # as Python writes a gap
        text = _TEXT_OR_NAN.sub(lambda found: found[1] or "null", text)
    content = text.encode(errors="replace")
    read = partial(arrow_json.read_json, pa.py_buffer(content), arrow_json.ReadOptions(False, len(content) + 1))
    # Arrow crashes on a line that is a bare null, or takes it for a row.
    if content.lstrip().startswith(b"{") and not _BARE_NULL.search(content) and not _too_deep(content, 0):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            (table := read()).validate()
            # Arrow takes text that looks like a date for one, chunk by chunk, and cannot spell it again.
            if (plain := _without_dates(pa.struct(table.schema))) != pa.struct(table.schema):
                table = read(arrow_json.ParseOptions(explicit_schema=pa.schema(plain)))
            return None if any(map(_may_be_rounded, table.itercolumns())) else table
    return None


def _too_deep(content: bytes, lines_before: int) -> BadRow | None:
    """Both parsers recurse, and Arrow would take the process down."""
    if b"\\" in content:
        content = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(content.translate(None, _ALL_BUT_STRUCTURE).replace(b'""', b""), np.uint8)
    if len(marks) <= MOST_DEPTH:
        return None
    is_outside = np.cumsum(marks == ord('"')) % 2 == 0
    # Square brackets differ from braces by one bit.
    depths = np.cumsum(is_outside * ((marks | 32 == ord("{")).astype(int) - (marks | 32 == ord("}"))))
    if (is_deep := depths > MOST_DEPTH).any():
        lines_before += int(np.count_nonzero(marks[: is_deep.argmax()] == ord("\n")))
        return BadRow(lines_before, f"it is nested more than {MOST_DEPTH} deep", f"the JSON {TOO_DEEP}")
    return None


def _without_dates(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_dates(field.type)) for field in kind])
    if pa.types.is_list(kind):
        return pa.list_(_without_dates(kind.value_type))
    return pa.string() if pa.types.is_timestamp(kind) else kind


def _may_be_rounded(column: pa.ChunkedArray) -> bool:
    """Arrow turns whole numbers beyond 64 bits, such as some ids, into floats."""
    return bool(column.type == pa.float64() and (pc.max(pc.abs(column)).as_py() or 0) >= 2**63)


def _in_tables(records: Iterator[dict[str, Any] | BadRow | None]) -> Parsed:
    held: list[dict[str, Any]] = []
    for record in chain(records, [None]):
        if isinstance(record, BadRow):
            yield record
        elif record is not None:
            held.append(record)
        if held and (record is None or len(held) == _MOST_RECORDS_HELD):  # an array may be one line, of any length
            yield table_of(held)
            held = []


def _records(chunks: Iterator[str], lines_before: int, in_array: bool) -> Iterator[dict[str, Any] | BadRow | None]:
    """Those of each chunk of whole lines, with None between chunks, up to the first fault.

    A record that a chunk's end cuts is read with the next.
    """
    start_of_value, text, at = _ELEMENT if in_array else _VALUE, "", 0

    def line_of(place: int) -> int:
        return lines_before + line_count(text[:place])

    for chunk in chunks:
        if text:
            yield None
        lines_before, text, at = line_of(at), text[at:] + chunk, 0
        if bad := _too_deep(text.encode(errors="replace"), lines_before):
            yield bad
            return
        while found := start_of_value.search(text, at):
            at = found.start()
            if in_array and text[at] == "]":
                if (text[at + 1 :] + next(chunks, "")).strip():
                    yield BadRow(
                        line_of(at), "more follows the end of the array. Join the arrays, or give each a file."
                    )
                    return
                in_array, at = False, len(text)
                break
            try:
                record, end = _DECODER.raw_decode(text, at)
            except json.JSONDecodeError as error:
                if in_array and error.pos >= len(text):
                    break
                start = error.pos if in_array else at
                yield _not_an_object(line_of(start), text[start : start + 60], f" ({error.msg.removesuffix(' at')})")
                return
            except ValueError as error:
                yield BadRow(line_of(at), str(error))
                return
            yield record if isinstance(record, dict) else _not_an_object(line_of(at), text[at:end])
            at = end
    if in_array:
        yield BadRow(line_of(len(text)), "the JSON array is never closed. Check that the file is whole.")


def _not_an_object(lines_before: int, text: str, cause: str = "") -> BadRow:
    line = text[:60].partition("\n")[0]
    advice = f"{line!r} {_NOT_AN_OBJECT}{cause}. Give one whole object a line, or one array of objects."
    return BadRow(lines_before, f"it {_NOT_AN_OBJECT}", advice)


def _constant(name: str) -> None:
    if name != "NaN":
        raise ValueError(f"{name} cannot be computed with. Correct it, or make it null.")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key {max(keys, key=keys.count)!r} comes twice in one object. Remove one.")
    return fields


_DECODER = json.JSONDecoder(parse_constant=_constant, object_pairs_hook=_object)
