"""All the bad rows of a CSV file. Arrow reports those of the wrong width, once no stray quote can mislead it."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate

from fewlabel.errors import NoRows
from fewlabel.tables.csv_layout import Layout, layout_of
from fewlabel.tables.delimited import MOST_LINES_IN_A_ROW, open_quote, parsed
from fewlabel.tables.table import find_column
from fewlabel.tables.text_files import BadRow, Stretch, undecoded

_LINES_AT_A_TIME = 10_000


def bad_rows(whole: Stretch, lines: Sequence[str], has_header: bool, columns: Sequence[str]) -> list[BadRow]:
    """Under the header that is sniffed or, if ragged rows have misled that, under a first line that has `columns`."""
    sniffed = layout_of(whole, has_header)
    found = _under(sniffed, lines)
    with suppress(NoRows):
        first = layout_of(whole, has_header, by_first_line=True)
        is_header = len(first.names) > 1 and all(find_column(first.names, name) for name in columns)
        if is_header and (sniffed.lines_above or sniffed.names != first.names):
            others = _under(first, lines)
            # Before any columns are known, a title too may look like a header.
            if columns or len(others) <= len(found) + sniffed.lines_above:
                return others
    return found


def _under(layout: Layout, lines: Sequence[str]) -> list[BadRow]:
    found, whole_rows = [], [""] * len(lines)
    for start, end, bad in _rows(layout, lines):
        if bad := bad or undecoded("".join(lines[start:end]), start, end - start):
            found.append(bad)
        elif end == start + 1:
            whole_rows[start] = lines[start].rstrip("\r\n")
    for start in range(0, len(lines), _LINES_AT_A_TIME):
        found += parsed("\n".join(whole_rows[start : start + _LINES_AT_A_TIME]), layout, start)[1]
    return found


def _rows(layout: Layout, lines: Sequence[str]) -> Iterator[tuple[int, int, BadRow | None]]:
    """Each row's first line, the line after its last, and what is wrong with one that leaves its line inside quotes.

    A stray quote may have swallowed good lines, so of such a row only the first is given up.
    """
    pattern = re.compile(layout.row_pattern())
    text, offsets = "".join(lines), [0, *accumulate(map(len, lines))]
    start = layout.lines_above + layout.header_lines
    while start < len(lines):
        end, bad = start + 1, None
        if layout.quoted and '"' in lines[start] and not pattern.match(text, offsets[start], offsets[end]):
            row = pattern.match(text, offsets[start], offsets[min(start + MOST_LINES_IN_A_ROW, len(lines))])
            if row is None:
                bad = open_quote(start)
            elif odd := parsed(row[0].encode(errors="replace").decode(), layout, start)[1]:
                bad = odd[0]
            else:
                end = bisect_left(offsets, row.end())
        yield start, end, bad
        start = end
