"""Reading JSON Lines."""

import json
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.json as arrow_json

from fewlabel.errors import InputError
from fewlabel.tables.files import InputFile
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.pieces import Piece, line_chunks

_KINDS = {bool: "true or false", int: "a number", float: "a number", str: "text", list: "a list", dict: "an object"}


def pieces(file: InputFile, options: ReadOptions) -> list[Piece]:
    return [Piece(str(file.location), partial(_read, file, options.encoding))]


def _read(file: InputFile, encoding: str) -> Iterator[pa.Table]:
    for lines_before, chunk in line_chunks(file, encoding):
        if chunk.strip():
            content = chunk.encode()
            try:
                yield arrow_json.read_json(pa.py_buffer(content), arrow_json.ReadOptions(False, len(content) + 1))
            except pa.ArrowInvalid as error:
                raise InputError(f"{file.location}{_fault(chunk, lines_before) or f': {error}'}") from None


def _fault(chunk: str, lines_before: int) -> str | None:
    """The line that Arrow refused, and why, which its own message does not tell."""
    kinds: dict[str, str] = {}
    for number, line in enumerate(chunk.split("\n"), lines_before + 1):
        try:
            row = json.loads(line.strip() or "{}")
        except ValueError:
            row = None
        if not isinstance(row, dict):
            return f", line {number:,}: {line[:60]!r} is not a JSON object. JSON Lines has one whole object a line."
        for name, value in row.items():
            if value is not None and kinds.setdefault(name, _KINDS[type(value)]) != _KINDS[type(value)]:
                return f", line {number:,}, column {name!r}: found {value!r}, but earlier rows hold {kinds[name]}."
    return None
