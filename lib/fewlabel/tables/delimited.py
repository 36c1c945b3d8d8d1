"""Reading CSV and TSV. Every cell arrives as text; `cells` gives the columns their types."""

import csv
import io
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from fewlabel.errors import InputError
from fewlabel.tables.files import InputFile
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.pieces import CHUNK_BYTES, Piece, open_text, wrong_encoding

_HEAD_CHARACTERS = 1 << 16
_HEAD_LINES = 40


@dataclass(frozen=True)
class _Layout:
    separator: str
    quoted: bool
    backslash_escapes: bool
    names: list[str]
    lines_before_rows: int


def pieces(file: InputFile, options: ReadOptions) -> list[Piece]:
    with open_text(file, options.encoding) as text:
        head = text.read(_HEAD_CHARACTERS) + "".join(text.readline() for _ in range(_HEAD_LINES))
    if "\0" in head:
        raise wrong_encoding(file, options.encoding)
    layout = _layout(file, head, options.header)
    skipped = layout.lines_before_rows - options.header
    notes = (f"Skipped {skipped} line(s) above the table in {file.location}.",) if skipped else ()
    return [Piece(str(file.location), partial(_read, file, layout, options.encoding), frozenset(layout.names), notes)]


def _sniff(head: str) -> tuple[str, str, str, int, int]:
    """DuckDB's reading of the dialect: separator, quote, escape, lines to skip, and the number of columns."""
    import duckdb

    query = "select Delimiter, Quote, Escape, SkipRows, len(Columns) from sniff_csv(?, all_varchar=true, comment='')"
    with tempfile.NamedTemporaryFile("w", suffix=".csv", encoding="utf-8") as sample, duckdb.connect() as database:
        sample.write(head.replace("\r\n", "\n").replace("\r", "\n"))
        sample.flush()
        try:
            return database.execute(query, [sample.name]).fetchall()[0]
        except duckdb.InvalidInputException:
            return "", "", "", 0, 1


def _layout(file: InputFile, head: str, has_header: bool) -> _Layout:
    lines = io.StringIO(head, newline="").readlines()
    # Excel's `sep=;` line states the separator, and is no part of the table.
    stated = int(bool(lines) and lines[0].lower().startswith("sep="))
    separator, quote, escape, skipped, width = _sniff("".join(lines[stated:]))
    if width == 1:
        # Rows of uneven length hide the separator. The first line's is then taken, so that the odd row gets named.
        usual = "\t" if file.extension in ("tsv", "tab") else ","
        separator = max((usual, ",", ";", "\t"), key=lines[stated].count if len(lines) > stated else len)
        quote, skipped = '"', 0
    quoted = quote == '"' or separator != "\t" or '"' not in head
    skipped += stated
    reader = csv.reader(lines[skipped:], delimiter=separator, quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE)
    lines_read = 0
    for cells in reader:
        filled = sum(bool(cell.strip()) for cell in cells)
        # A spreadsheet pads a title to the table's width.
        is_title = has_header and filled == 1 and len(cells) > 2
        if filled and not is_title:
            names = [(cell.strip() if has_header else "") or str(number) for number, cell in enumerate(cells, 1)]
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise InputError(
                    f"{file.location} has two columns called {repeated[0]!r}. "
                    "Rename one, or give --no-header if the first line is a row."
                )
            before = skipped + (reader.line_num if has_header else lines_read)
            return _Layout(separator, quoted, escape == "\\", names, before)
        lines_read = reader.line_num
    raise InputError(f"{file.location} holds no table.")


def _read(file: InputFile, layout: _Layout, encoding: str) -> Iterator[pa.Table]:
    odd_rows = []

    def on_odd_row(row: arrow_csv.InvalidRow) -> str:
        if not row.text.replace(layout.separator, "").strip():
            return "skip"
        odd_rows.append(row)
        return "error"

    schema = pa.schema([(name, pa.string()) for name in layout.names])
    yield schema.empty_table()
    try:
        with file.location.stream() as stream:
            for batch in arrow_csv.open_csv(
                stream,
                arrow_csv.ReadOptions(
                    column_names=layout.names,
                    skip_rows=layout.lines_before_rows,
                    encoding=encoding,
                    block_size=CHUNK_BYTES,
                    use_threads=False,
                ),
                arrow_csv.ParseOptions(
                    delimiter=layout.separator,
                    quote_char='"' if layout.quoted else False,
                    escape_char="\\" if layout.backslash_escapes else False,
                    newlines_in_values=True,
                    invalid_row_handler=on_odd_row,
                ),
                arrow_csv.ConvertOptions(column_types=schema, null_values=[""], strings_can_be_null=True),
            ):
                yield _without_empty_rows(pa.Table.from_batches([batch]))
    except (pa.ArrowInvalid, UnicodeError) as error:
        if odd_rows:
            row = odd_rows[0]
            raise InputError(
                f"{file.location}, line {row.number:,}: {row.actual_columns} cells, where the table has "
                f"{row.expected_columns}: {row.text[:80]!r}. Complete or remove the line, or quote its separators."
            ) from None
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise wrong_encoding(file, encoding) from None
        if "Empty CSV file" not in str(error):
            raise


def _without_empty_rows(table: pa.Table) -> pa.Table:
    if not all(column.null_count for column in table.columns):
        return table
    return table.filter(reduce(pc.or_, (column.is_valid() for column in table.columns)))
