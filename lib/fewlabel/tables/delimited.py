"""Reading CSV and TSV. Every cell arrives as text, as it was typed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.csv as arrow_csv

from fewlabel.errors import InputError
from fewlabel.tables.csv_layout import Layout, layout_of
from fewlabel.tables.headers import skipped
from fewlabel.tables.pieces import Piece
from fewlabel.tables.text_files import BadRow, Parsed, Stretch, is_last, line_count, next_chunk

MOST_LINES_IN_A_ROW = 1000

_OPEN_QUOTE = 'a quote (") is never closed'
_MOST_CHARACTERS_IN_A_ROW = 64 << 20


def pieces(whole: Stretch, has_header: bool, split: bool) -> list[Piece]:
    layout = layout_of(whole, has_header)
    notes = layout.header.notes(whole.file.name, layout.lines_above)
    return replace(whole, begins_row=layout.begins_row).pieces(
        partial(_read, layout, notes),
        split,
        untyped=frozenset(layout.names),
        is_semicolon_separated=layout.separator == ";",
        notes=notes,
    )


def open_quote(lines_before: int) -> BadRow:
    return BadRow(lines_before, _OPEN_QUOTE, f"{_OPEN_QUOTE}. Close it.")


def _ragged(lines_before: int, text: str, cells: int, layout: Layout) -> BadRow:
    reason = f"{cells} cells, where the table has {len(layout.names)}"
    return BadRow(
        lines_before, reason, f"{reason}: {text[:80]!r}. Complete or remove the line, or quote its separators."
    )


def _read(layout: Layout, notes: list[str], stretch: Stretch) -> Parsed:
    """A stretch that ends inside quotes fails, so if none does, each began at the start of a row."""
    with stretch.open() as text:
        lines_before, rest = 0 if stretch.start else layout.lines_above + layout.header_lines, ""
        for _ in range(lines_before):
            text.readline()
        while len(rest) < _MOST_CHARACTERS_IN_A_ROW and (chunk := next_chunk(text)):
            ends_file = stretch.end is None and is_last(chunk)
            if ends_file and (footer := layout.footer(chunk)):
                chunk = chunk.removesuffix("".join(footer))
                notes.append(skipped(len(footer), "below", stretch.file.name))
            layout = layout.suiting(chunk := rest + chunk, is_cut_short=not ends_file)
            chunk = chunk.removesuffix(rest := layout.from_open_quote(chunk))
            table, bad_rows = parsed(chunk, layout, lines_before)
            yield from bad_rows
            if layout.header.ends_in_separator and table.column(-1).null_count < len(table):
                raise InputError(
                    f"{stretch.file.name} has one cell more in its rows than in its header. Add the missing name."
                )
            yield layout.header.body(table)
            lines_before += line_count(chunk)
        if rest:
            yield open_quote(lines_before)


def parsed(chunk: str, layout: Layout, lines_before: int) -> tuple[pa.Table, list[BadRow]]:
    """The rows of the table's width, and the others."""
    odd_rows = []

    def on_odd_row(row: arrow_csv.InvalidRow) -> str:
        cells = [cell.strip(' "\ufeff') for cell in row.text.split(layout.separator)]
        if list(filter(str.strip, cells)) not in ([], list(filter(None, layout.header.cells))):
            odd_rows.append(row)
        return "skip"

    chunk = _unspaced(chunk, layout.separator) if layout.is_spaced else chunk
    # Arrow drops every backslash, and would make an N of a database's \N.
    content = (re.sub(r"\\\\|\\(?=\w)", r"\\\\", chunk) if layout.backslash_escapes else chunk).encode() or b"\n"
    table = arrow_csv.read_csv(
        pa.py_buffer(content),
        arrow_csv.ReadOptions(column_names=layout.names, block_size=len(content) + 1, use_threads=False),
        arrow_csv.ParseOptions(
            delimiter=layout.separator,
            quote_char='"' if layout.quoted else False,
            escape_char="\\" if layout.backslash_escapes else False,
            newlines_in_values=True,
            invalid_row_handler=on_odd_row,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(layout.names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
    places = _lines_before(content.decode(), [row.text for row in odd_rows]) if odd_rows else ()
    found = zip(places, odd_rows, strict=True)
    return table, [_ragged(lines_before + at, row.text, row.actual_columns, layout) for at, row in found]


def _lines_before(text: str, rows: Sequence[str]) -> Iterator[int]:
    """For some rows of the text, in order. Arrow's own numbers leave out blank lines and breaks within cells."""
    lines = start = end = 0
    for row in rows:
        found = text.find(row, end)
        while found >= 0 and (text[found - 1 : found] + text[found + len(row) : found + len(row) + 1]).strip("\r\n"):
            found = text.find(row, found + 1)
        found = max(found, end)
        lines, start, end = lines + line_count(text[start:found]), found, found + len(row)
        yield lines


def _unspaced(text: str, separator: str) -> str:
    """Arrow takes a quote after a space for a part of the cell."""
    mark = re.escape(separator)
    return re.sub(rf'(?:(?<={mark}) |(?<![^{mark}\r\n]))((?:"[^"]*")+|[^{mark}\r\n]*)', r"\1", text)
