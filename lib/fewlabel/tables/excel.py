"""Reading a sheet of a workbook. Columns keep the types of their cells, and those that mix types become text."""

import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import pyarrow as pa

from fewlabel.errors import InputError, NoRows, listed, suggestion
from fewlabel.tables.headers import SAMPLE_ROWS, Top, footer_length, skipped
from fewlabel.tables.input_file import InputFile
from fewlabel.tables.pieces import Piece
from fewlabel.tables.python_values import column_of, spelled

_MOST_LINES_OF_NOTES = 50
_ODF = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

_Merged = list[tuple[tuple[int, int], tuple[int, int]]]
"""The first and last row and column of each merged cell."""


def pieces(file: InputFile, sheet: str | None, has_header: bool) -> list[Piece]:
    """A workbook cannot be read in parts, and finding its table takes reading it, so the piece carries the rows."""
    import python_calamine as calamine

    origin = str(file.location)
    with file.stream() as stream:
        content = stream.read()
    try:
        with calamine.load_workbook(io.BytesIO(content)) as book:
            sheets = [each for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
            hidden = [each.name for each in sheets if each.visible != calamine.SheetVisibleEnum.Visible]
            names = [each.name for each in sheets]
            wanted = [_named(sheet, names, origin)] if sheet else [name for name in names if name not in hidden]
            is_odf = content.startswith(b"mimetype", 30)
            merged, grids = _merged_in_opendocument(content) if is_odf else {}, {}
            for name in wanted:
                cells = book.get_sheet_by_name(name, load_merged_cells=not is_odf)
                grids[name] = _grid(cells, merged.get(name, []) if is_odf else cells.merged_cell_ranges)
    except calamine.PasswordError:
        raise InputError(f"{origin} is locked with a password. Save a copy without one.") from None
    except BaseException as error:
        # A fault within calamine arrives as a PanicException, which cannot be imported.
        is_damage = isinstance(error, calamine.CalamineError | BadZipFile | ElementTree.ParseError)
        if not is_damage and type(error).__name__ != "PanicException":
            raise
        raise InputError(f"{origin} cannot be read as a workbook: {error}. Save it again, or as CSV.") from None
    chosen = _only_table(grids, origin)
    table, notes = _table(grids[chosen], has_header, origin)
    if others := [name for name in names if name != chosen and not sheet and (name in hidden or grids[name])]:
        notes = [f"Read the sheet {chosen!r} of {origin}, and not {listed(others, 4)}. --sheet names another.", *notes]
    return [Piece(origin, partial(iter, [table]), notes=notes)]


def _named(sheet: str, names: Sequence[str], origin: str) -> str:
    for name in sorted(names, key=sheet.__ne__):
        if name.strip().casefold() == sheet.strip().casefold():
            return name
    raise InputError(f"{origin} has no sheet {sheet!r}. {suggestion(sheet, names)}")


def _merged_in_opendocument(content: bytes) -> dict[str, _Merged]:
    """By sheet. calamine does not know them."""
    xml, merged = ZipFile(io.BytesIO(content)).read("content.xml"), defaultdict[str, _Merged](list)
    if not re.search(rb"number-rows-spanned=.(?!1\D)", xml):
        return {}

    def count(element: ElementTree.Element, what: str) -> int:
        return max(int(given), 1) if (given := element.get(f"{_ODF}number-{what}", "")).isdecimal() else 1

    for sheet in ElementTree.fromstring(xml).iter(f"{_ODF}table"):
        top = 0
        for row in sheet.iter(f"{_ODF}table-row"):
            left = 0
            for cell in row:
                if (rows := count(cell, "rows-spanned")) > 1:
                    last = top + rows - 1, left + count(cell, "columns-spanned") - 1
                    merged[sheet.get(f"{_ODF}name", "")].append(((top, left), last))
                left += count(cell, "columns-repeated")
            top += count(row, "rows-repeated")
    return merged


def _grid(sheet: Any, merged: _Merged) -> list[list[Any]]:
    """The cells, from the first row and column that hold any. A cell that spans rows stands in each of them."""
    rows: list[list[Any]] = sheet.to_python(preserve_errors=True, empty_as_none=True)
    for (top, left), (bottom, right) in merged if rows else ():
        first, place = top - sheet.start[0], left - sheet.start[1]
        if left == right and 0 <= first < len(rows) and 0 <= place < len(rows[first]):
            for row in rows[first + 1 : bottom - sheet.start[0] + 1]:
                if _plain(row[place]) is not None:  # pandas overstates the spans in OpenDocument
                    break
                row[place] = rows[first][place]
    rows = [list(map(_plain, row)) for row in rows]
    return rows if any(cell is not None for row in rows for cell in row) else []


def _plain(cell: Any) -> Any:
    """A workbook has one type of number, and an error such as #DIV/0! is a word."""
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) <= 2**53 else cell
    if type(cell) is str:
        return cell if cell.strip() else None
    return getattr(cell, "value", cell)


def _only_table(grids: dict[str, list[list[Any]]], origin: str) -> str:
    filled = [name for name, rows in grids.items() if rows]
    is_notes = {
        name: len(grids[name]) <= _MOST_LINES_OF_NOTES and all(len(row) - row.count(None) < 2 for row in grids[name])
        for name in filled
    }
    if len(tables := [name for name in filled if not is_notes[name]] or filled) > 1:
        raise InputError(f"{origin} has tables on several sheets: {listed(tables)}. Name one with --sheet.")
    if not tables:
        raise NoRows(f"{origin} holds no table.")
    return tables[0]


def _table(rows: list[list[Any]], has_header: bool, origin: str) -> tuple[pa.Table, list[str]]:
    blanks = next(at for at, row in enumerate(rows) if row.count(None) < len(row))
    header = Top(_as_text(rows[: blanks + SAMPLE_ROWS])).header(origin, has_header)
    rows = rows[header.end :]
    below = footer_length(_as_text(reversed(rows)), len(header.names))
    typed_names = [cell or None for cell in header.cells]
    rows = [row for row in rows[: len(rows) - below] if row.count(None) < len(row) and row != typed_names]
    columns = {name: column_of(cells) for name, cells in zip(header.names, zip(*rows, strict=True), strict=False)}
    notes = [*header.notes(origin, header.start), skipped(below, "below", origin)]
    return header.without_unused_columns(pa.table(columns)), notes


def _as_text(rows: Iterable[Sequence[Any]]) -> Iterator[list[str]]:
    return (list(map(spelled, row)) for row in rows)
