"""Reading CSV and TSV. Every cell arrives as text, as it was typed."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.csv as arrow_csv

from fewlabel.errors import InputError
from fewlabel.tables.csv_layout import Layout, layout_of
from fewlabel.tables.pieces import Piece
from fewlabel.tables.text_files import Stretch, is_last, line_count, next_chunk

_END_MARK = "end-of-chunk-7f3a9c"
_MOST_LINES_IN_A_CELL = 1000
_MOST_CHUNKS_IN_A_CELL = 8


def pieces(whole: Stretch, has_header: bool, split: bool) -> list[Piece]:
    layout, origin = layout_of(whole, has_header), str(whole.file.location)
    notes = layout.header.notes(origin, layout.lines_above, layout.lines_below)
    return [
        Piece(
            origin,
            partial(_read, part, layout),
            frozenset(layout.names),
            is_speculative=not part.is_whole,
            is_semicolon_separated=layout.separator == ";",
            notes=notes,
        )
        for part in (replace(whole, begins_row=layout.begins_row).split() if split else [whole])
    ]


def _read(stretch: Stretch, layout: Layout) -> Iterator[pa.Table]:
    """A stretch that ends inside quotes fails, so if none does, each began at the start of a row."""
    with stretch.open() as text:
        lines_before = 0 if stretch.start else layout.lines_above + layout.header_lines
        for _ in range(lines_before):
            text.readline()
        while chunk := next_chunk(text):
            if stretch.end is None and is_last(chunk):
                chunk = chunk.removesuffix("".join(layout.footer(chunk)))
            # An odd number of quotes suggests an open cell. Whether it is one, only parsing tells.
            rest: list[str] = []
            quotes = chunk.count('"') * layout.quoted
            while quotes % 2 and len(rest) < _MOST_LINES_IN_A_CELL:
                rest.append(text.readline())
                quotes += rest[-1].count('"')
            chunk += "".join(rest)
            for _ in range(_MOST_CHUNKS_IN_A_CELL):
                parsed = _parsed(chunk, layout, stretch, lines_before)
                if isinstance(parsed, pa.Table) or not (more := next_chunk(text)):
                    break
                chunk += more
            if isinstance(parsed, int):
                raise InputError(f'{stretch.file.location}, line {parsed:,}: a quote (") is never closed. Close it.')
            if layout.header.ends_in_separator and parsed.column(-1).null_count < len(parsed):
                raise InputError(
                    f"{stretch.file.location} has one cell more in its rows than in its header. Add the missing name."
                )
            yield layout.header.body(parsed)
            lines_before += line_count(chunk)


def _parsed(chunk: str, layout: Layout, stretch: Stretch, lines_before: int) -> pa.Table | int:
    """The chunk's rows or, if it ends inside quotes, the line on which they open."""
    odd_rows = []

    def on_odd_row(row: arrow_csv.InvalidRow) -> str:
        cells = [cell.strip(' "\ufeff') for cell in row.text.split(layout.separator)]
        if list(filter(str.strip, cells)) in ([], list(filter(None, layout.header.cells))):
            return "skip"
        odd_rows.append(row)
        return "error"

    # Arrow closes an open quote at the end without a word. A last row of our own shows if that has happened.
    marked = (
        (_unspaced(chunk, layout.separator) if layout.is_spaced else chunk)
        + "\n"
        + layout.separator.join([_END_MARK] * len(layout.names))
    )
    content = marked.encode()
    try:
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
    except pa.ArrowInvalid:
        if not odd_rows:
            raise
        row = odd_rows[0]
        if _END_MARK in row.text:
            return lines_before + line_count(marked) - line_count(row.text) + 1
        found = re.search(rf"(?<![^\r\n]){re.escape(row.text)}[\r\n]", marked)
        line = lines_before + (line_count(marked[: found.start()]) + 1 if found else row.number)
        raise InputError(
            f"{stretch.file.location}, line {line:,}: {row.actual_columns} cells, where the table has "
            f"{row.expected_columns}: {row.text[:80]!r}. Complete or remove the line, or quote its separators."
        ) from None
    if (last := table.column(-1)[-1].as_py()) != _END_MARK:
        return lines_before + line_count(marked) - line_count(last) + 1
    return table[:-1]


def _unspaced(text: str, separator: str) -> str:
    """Arrow takes a quote after a space for a part of the cell."""
    mark = re.escape(separator)
    return re.sub(rf'(?:(?<={mark}) |(?<![^{mark}\r\n]))((?:"[^"]*")+|[^{mark}\r\n]*)', r"\1", text)
