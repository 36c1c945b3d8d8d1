"""The dialect and the header of a CSV or TSV file, from its first lines."""

import csv
import io
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from fewlabel.errors import InputError, NoRows
from fewlabel.tables.text_files import Stretch

_HEAD_CHARACTERS = 1 << 16
_HEAD_LINES = 40
_MOST_LINES_OF_METADATA = 20


@dataclass(frozen=True)
class Layout:
    separator: str
    quoted: bool
    backslash_escapes: bool
    names: tuple[str, ...] = ()
    lines_above: int = 0
    """Lines that are no part of the table."""
    header_lines: int = 0

    def rows(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        """Each row's cells, after how many lines have been read with it."""
        reader = csv.reader(
            lines, delimiter=self.separator, quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        )
        return ((reader.line_num, cells) for cells in reader)

    def begins_row(self, text: str) -> bool:
        whole_rows = [cells for _, cells in self.rows(io.StringIO(text, newline="")) if cells][:-1]
        return all(len(cells) == len(self.names) for cells in whole_rows)


def layout_of(whole: Stretch, has_header: bool) -> Layout:
    with whole.open() as text:
        head = text.read(_HEAD_CHARACTERS) + "".join(text.readline() for _ in range(_HEAD_LINES))
    if "\0" in head[:4]:
        raise whole.wrong_encoding()
    lines = io.StringIO(head, newline="").readlines()
    layout = _dialect(lines, "\t" if whole.file.extension in ("tsv", "tab") else ",")
    lines_read = 0
    for lines_with_row, cells in layout.rows(lines[layout.lines_above :]):
        filled = sum(bool(cell.strip()) for cell in cells)
        # A spreadsheet pads a title to the table's width.
        is_title = has_header and filled == 1 and len(cells) > 2 and not cells[-1].strip()
        if filled and not is_title:
            names = [(cell.strip() if has_header else "") or str(number) for number, cell in enumerate(cells, 1)]
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise InputError(
                    f"{whole.file.location} has two columns called {repeated[0]!r}. "
                    "Rename one, or give --no-header if the first line is a row."
                )
            above, header_lines = layout.lines_above + lines_read, lines_with_row - lines_read if has_header else 0
            return replace(layout, names=tuple(names), lines_above=above, header_lines=header_lines)
        lines_read = lines_with_row
    raise NoRows(f"{whole.file.location} holds no table.")


def _dialect(lines: list[str], usual_separator: str) -> Layout:
    import duckdb

    # Excel's `sep=;` line is no part of the table.
    stated = int(bool(lines) and lines[0].lower().startswith("sep="))
    head = "".join(lines[stated:]).replace("\r\n", "\n").replace("\r", "\n")
    query = "select Delimiter, Quote, Escape, SkipRows, len(Columns) from sniff_csv(?, all_varchar=true, comment='')"
    with tempfile.NamedTemporaryFile("w", suffix=".csv", encoding="utf-8") as sample, duckdb.connect() as database:
        sample.write(head)
        sample.flush()
        try:
            separator, quote, escape, skipped, width = database.execute(query, [sample.name]).fetchall()[0]
        except duckdb.InvalidInputException:
            width = 1
    if width == 1:
        # Rows of uneven length hide the separator. The first line's is then taken, so that the odd row gets named.
        separator = max((usual_separator, ",", ";", "\t"), key=head.partition("\n")[0].count)
        return Layout(separator, True, False, lines_above=stated)
    quoted = quote == '"' or separator != "\t" or '"' not in head
    layout = Layout(separator, quoted, escape == "\\")
    return replace(layout, lines_above=stated + _lines_of_title(layout, lines[stated:][:skipped], width))


def _lines_of_title(layout: Layout, skipped: list[str], width: int) -> int:
    """The sniffer also skips good rows if wider ones follow them. Those are the table, and the wider ones a fault."""
    lines_read = 0
    for cells, run in groupby(layout.rows(skipped), lambda row: len(row[1])):
        rows = list(run)
        is_key_and_value = cells == 2 < width - 1 and len(rows) <= _MOST_LINES_OF_METADATA
        if cells > 1 and len(rows) >= 3 and not is_key_and_value:
            break
        lines_read = rows[-1][0]
    return lines_read
