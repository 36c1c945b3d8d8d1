"""A table's columns as another library's input: not scaled, and with gaps left as gaps."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from fewlabel.blocks import Array, Matrix
from fewlabel.cells.spelling import spelled
from fewlabel.errors import InputError, listed
from fewlabel.features.vectors import VectorEncoder, is_vector, laid_end_to_end
from fewlabel.imported.base import Binding, ImportOptions
from fewlabel.report.summary import counted
from fewlabel.tables.part import Part, plain_type
from fewlabel.tables.quantities import Floats, is_numeric, numbers_in
from fewlabel.tables.table import Table


def named_columns(table: Table, names: Sequence[str], text: Collection[int], options: ImportOptions) -> Binding:
    """A column for each of the model's named inputs. `text` are the positions of those that are no numbers."""
    if options.features and len(options.features) != len(names):
        raise InputError(
            f"--features names {counted(len(options.features), 'column')}, but the model reads {listed(names)}. "
            "Name a column for each, in that order."
        )
    found = [
        table.column(name, "--features" if options.features else "the model") for name in options.features or names
    ]
    columns = tuple(name if at in text else table.trusted(name) for at, name in enumerate(found))
    return Binding(columns, first_index(table, columns, None, options))


def ordered_columns(table: Table, width: int | None, options: ImportOptions) -> Binding:
    """For a model that knows only how many features it has: `--features`, a lone vector column, or all numbers."""
    ignored = {table.id_column, *(table.column(name, "--ignore") for name in options.ignore)}
    kinds = {field.name: plain_type(field.type) for field in table.schema}
    others = [name for name in kinds if name not in ignored]
    vectors = [name for name in others if is_vector(kinds[name])]
    scalars = [name for name in others if _is_number(kinds[name]) or name in table.doubts]
    named = [table.column(name, "--features") for name in options.features]
    columns = named or vectors or scalars
    is_unclear = not named and len(vectors) > 1
    if is_unclear or not columns or not (width in (None, len(columns)) or any(is_vector(kinds[c]) for c in columns)):
        found = f"{counted(len(columns), 'column')}: {listed(columns)}" if columns else "no column of numbers"
        raise InputError(
            f"The model reads {counted(width, 'feature') if width else 'features'} by position, and {table.name} "
            f"offers {found}. Name the right ones in the model's order with --features, or others with --ignore."
        )
    return Binding(tuple(map(table.trusted, columns)), first_index(table, columns, width, options))


def first_index(table: Table, columns: Sequence[str], width: int | None, options: ImportOptions) -> int:
    """Some libsvm files count from 0 and some from 1. Only an index at either end of the model's range tells which."""
    names = [name for name in columns if _is_libsvm(table.schema.field(name).type)]
    if options.first_index is not None or not names:
        return options.first_index or 0

    def ends(part: Part) -> set[int]:
        return set(pc.min_max(part.column(names[0]).field("indices").flatten()).as_py().values()) - {None}

    found: set[int] = table.parts.aggregate("find the range of indices", ends, set.__or__)
    if not found or min(found) == 0:
        return 0
    if width is not None and max(found) > width - len(columns):
        return 1
    raise InputError(
        f"{table.name} has indices from {min(found):,} to {max(found):,}, which may count the model's features from 0 "
        "or from 1. Give --first-index 0 or --first-index 1."
    )


def _is_libsvm(kind: pa.DataType) -> bool:
    return bool(pa.types.is_struct(kind) and is_vector(kind) and kind.get_field_index("size") < 0)


def _is_number(kind: pa.DataType) -> bool:
    return is_numeric(kind) and not pa.types.is_temporal(kind)


def values_of(part: Part, name: str) -> pa.Array:
    """A word among numbers is refused: as a gap, it would change the answer unseen."""
    column = part.column(name)
    if name in part.readings and is_numeric(column.type) and column.null_count:
        Floats.of(part, name).refuse_words(part, name)
    return column


def numbers(part: Part, name: str) -> Array:
    if pa.types.is_temporal(part.column(name).type):
        problem = (
            "the model reads a number here, and does not say in which unit of time. Give the number it was trained on."
        )
        raise part.error(0, name, problem)
    return numbers_in(part, name)


def whole_numbers(part: Part, binding: Binding, width: int | None, dtype: np.dtype[Any]) -> Array:
    """Columns of integers keep every digit, which floats would not: they may be codes."""
    columns = [part.column(name) for name in binding.columns]
    if len(columns) == width and all(each.type == pa.int64() and not each.null_count for each in columns):
        values = np.column_stack(columns)
    else:
        values = dense(matrix(part, binding, width, np.float64))
    with np.errstate(invalid="ignore"):
        converted = values.astype(dtype)
    if len(wrong := np.argwhere(converted != values)):
        row, at = wrong[0]
        problem = f"the model takes only whole numbers of the type {dtype} here, and no gaps. Correct the row."
        raise part.error(row, binding.columns[at if len(columns) == values.shape[1] else 0], problem)
    return converted


def matrix(part: Part, binding: Binding, width: int | None, dtype: Any) -> Matrix:
    """The columns side by side. Only libsvm's vectors stay sparse, since XGBoost tells absent entries from 0."""
    columns = binding.columns
    vectors = [name for name in columns if is_vector(part.column(name).type)]
    rest = width - len(columns) + 1 if width is not None and len(vectors) == 1 and width >= len(columns) else None
    with np.errstate(over="ignore"):
        pieces = [
            _vectors(part, name, rest, np.dtype(dtype), binding.first_index)
            if name in vectors
            else numbers(part, name).astype(dtype)[:, None]
            for name in columns
        ]
    found = pieces[0] if len(pieces) == 1 else np.concatenate([dense(piece).T for piece in pieces]).T
    if width not in (None, found.shape[1]):
        problem = f"the columns hold {found.shape[1]:,} features, and the model reads {width:,}. See --features."
        raise part.error(0, columns[0], problem)
    return found


def dense(features: Matrix) -> Array:
    return np.ascontiguousarray(features.toarray() if sparse.issparse(features) else features)


def _vectors(part: Part, name: str, width: int | None, dtype: np.dtype[Any], first_index: int) -> Matrix:
    column = part.column(name)
    is_struct, is_libsvm = pa.types.is_struct(column.type), _is_libsvm(column.type)
    lengths = pc.list_value_length(column.field("values") if is_struct else column)
    if width is None:
        stated = pc.max(column.field("size")).as_py() if is_struct and not is_libsvm else None
        width = stated or pc.max(lengths).as_py() or 0
    is_plain = not is_struct and not column.null_count and (lengths.to_numpy() == width).all()
    if is_plain and (values := laid_end_to_end(part, name)) is not None:
        return values.reshape(len(part), width).astype(dtype, copy=False)
    if is_libsvm:
        indices = column.field("indices")
        found = indices.flatten().to_numpy() - first_index
        if (outside := (found < 0) | (found >= width)).any():
            problem = (
                f"index {found[outside.argmax()] + first_index:,} is outside the model's {first_index} to "
                f"{first_index + width - 1:,}. Check the file, and any --first-index."
            )
            raise part.error(pc.list_parent_indices(indices)[int(outside.argmax())].as_py(), name, problem)
    skipped = first_index if is_libsvm else 0
    size = width + skipped
    features = VectorEncoder(name, np.full(size, np.nan), np.zeros(size), np.ones(size), is_libsvm).encode(part, dtype)
    return features[:, skipped:]


def texts(part: Part, name: str) -> pa.Array:
    column = values_of(part, name)
    if pa.types.is_nested(column.type):
        raise part.error(0, name, f"the model needs a single value here, but the column holds {column.type}.")
    return column if pa.types.is_string(column.type) else pc.if_else(column.is_valid(), spelled(column), None)
