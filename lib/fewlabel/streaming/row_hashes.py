"""A 64-bit hash for each row of a file, and the rows that two versions of a file share. Streams store these hashes."""

import hashlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fewlabel.blocks import Array
from fewlabel.blocks.compiled import kernel
from fewlabel.tables.part import plain_type

NO_HASHES = np.empty(0, np.uint64)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def hash_of(content: str | bytes) -> int:
    content = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "little", signed=True)


@kernel()
def span_hashes(words: Array, starts: Array, ends: Array) -> Array:
    """Of each `words[start:end]`. The words are unsigned integers."""
    hashes = np.empty(len(starts), np.uint64)
    for span in range(len(starts)):
        state = _MULTIPLIER
        for word in words[starts[span] : ends[span]]:
            state = (state ^ np.uint64(word)) * _MULTIPLIER
            state ^= state >> _HALF
        hashes[span] = state
    return hashes


def table_hashes(table: pa.Table) -> Array:
    """The order of columns, a column of gaps, and whether a number is stored as an integer make no difference."""
    hashes = np.zeros(len(table), np.uint64)
    for name, column in zip(table.column_names, table.columns, strict=True):
        values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
        if values.null_count < len(values):
            named = _mixed(_mixed(_words(values).astype(np.uint64)) ^ np.int64(hash_of(name)).view(np.uint64))
            hashes += named * np.asarray(values.is_valid())
    return hashes


def _mixed(words: Array) -> Array:
    words = (words ^ (words >> _HALF)) * _MULTIPLIER
    return np.asarray(words ^ (words >> _HALF))


def _words(values: pa.Array, in_list: bool = False) -> Array:
    """An unsigned integer for each value."""
    if isinstance(values, pa.ExtensionArray):
        return _words(values.storage)
    if values.type != (kind := plain_type(values.type)):
        values = values.cast(kind)
    if values.null_count == len(values):
        return np.zeros(len(values), np.uint64)
    if pa.types.is_struct(kind):
        return table_hashes(pa.Table.from_struct_array(values))
    if pa.types.is_map(kind):
        return _words(values.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if pa.types.is_nested(kind):
        offsets = np.r_[0, np.cumsum(pc.list_value_length(values).fill_null(0), dtype=np.int64)]
        return span_hashes(_words(values.flatten(), in_list=True), offsets[:-1], offsets[1:])
    if pa.types.is_floating(kind):
        numbers = values.to_numpy(zero_copy_only=False)
        return np.asarray(numbers.view(f"u{numbers.itemsize}") if in_list else numbers.astype(float).view(np.uint64))
    if pa.types.is_integer(kind):
        whole = values.fill_null(0).to_numpy()
        rounded = whole.astype(float)
        return np.asarray(np.where(np.abs(rounded) < 2**53, rounded.view(np.uint64), whole.astype(np.uint64)))
    if pa.types.is_timestamp(kind):
        return _words(values.cast(pa.timestamp("us", kind.tz), safe=False).cast(pa.int64()))
    is_bytes = "binary" in str(kind) or kind == pa.string()
    text = (values if is_bytes else values.cast(pa.string())).cast(pa.large_binary())
    offsets = np.frombuffer(text.buffers()[1], np.int64)[text.offset : text.offset + len(text) + 1]
    return span_hashes(np.frombuffer(text.buffers()[2] or b"", np.uint8), offsets[:-1], offsets[1:])


def among(rows: Array, others: Array) -> Array:
    """Which rows `others` holds, each as often as it occurs there.

    >>> among(np.array([5, 7, 5, 5]), np.array([5, 5, 9])).tolist()
    [True, False, True, False]
    """
    order, others = np.argsort(rows, kind="stable"), np.sort(others)
    ranked = rows[order]
    times = np.searchsorted(others, ranked, "right") - np.searchsorted(others, ranked)
    found = np.empty(len(rows), bool)
    found[order] = np.arange(len(rows)) - np.searchsorted(ranked, ranked) < times
    return found


def carried_over(rows: Array, earlier: Array) -> Array:
    """Which rows come from an earlier version. None do, if the two share no more than unrelated files would."""
    found = np.zeros(len(rows), bool)
    shorter = min(len(rows), len(earlier))
    leading = in_common(rows, earlier)
    found[:leading] = True
    if leading == shorter:
        return found
    trailing = in_common(rows[leading:][::-1], earlier[leading:][::-1])
    found[len(rows) - trailing :] = True
    middle = slice(leading, len(rows) - trailing)
    found[middle] = among(rows[middle], earlier[leading : len(earlier) - trailing])
    chance = _repeated(earlier) / len(earlier)
    is_in_order = 2 * (leading + trailing) >= shorter
    return (
        found if is_in_order or np.count_nonzero(found) > 3 * chance * len(rows) + 3 * bool(chance) else found & False
    )


def chance_of_holding(rows: Array, wanted: Array) -> float:
    """That unrelated rows would hold all of `wanted`. It is 1 if these do not.

    >>> chance_of_holding(np.arange(8), np.array([5])), chance_of_holding(np.arange(8), np.array([5, 5]))
    (0.1, 1.0)
    """
    if len(wanted) > len(rows) or not among(wanted, rows).all():
        return 1.0
    return float(((_repeated(rows) + 1) / (len(rows) + 2)) ** len(wanted))


def _repeated(rows: Array) -> int:
    """Good and Turing: a fresh row equals one of these about as often as they equal each other."""
    counts = np.unique(rows, return_counts=True)[1]
    return int(counts[counts > 1].sum())


def in_common(one: Array, other: Array) -> int:
    """How many rows both begin with."""
    shorter = min(len(one), len(other))
    return int(np.argmin(np.r_[one[:shorter] == other[:shorter], False]))
