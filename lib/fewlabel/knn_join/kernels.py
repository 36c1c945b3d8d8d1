"""The compiled scans, which compare queries with the rows of buckets and keep each query's nearest in a sorted list.

They share one file because Numba's cache notices changes to a kernel's own file only. Their callers allocate all
memory, so that they need no reference counts (`_nrt`), which would cost more than their arithmetic.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from fewlabel.blocks import Array
from fewlabel.blocks.compiled import inlined, kernel

METRICS = ("euclidean", "cosine", "dot")
_EUCLIDEAN, _COSINE, _DOT = range(3)

TILE_QUERIES, TILE_ROWS = 8, 16
_ONE = np.uint64(1)  # Numba checks signed indices for wrapping around
_LISTS = ("neighbor", "distance", "back_neighbor", "back_distance")


@intrinsic  # type: ignore[untyped-decorator]
def _tile_hits(typing: Any, tile: Any, panels: Any, terms: Any, first: Any) -> Any:
    """A float32 matrix product of 8 queries by 16 rows that never leaves the registers: which pairs pass the filter.

    Slots 0 to 7 of `terms` are the queries', and the rows' begin at 16 + `first`. `terms[0]` holds half squared
    lengths h and `terms[1]` thresholds t. Bit 16 q + r of the two words is set unless x·y - h - h' < min(t, t').
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        arrays = zip(signature.args[:3], arguments, strict=False)
        tile, panels, terms = (context.make_array(kind)(context, builder, value) for kind, value in arrays)
        width, slots = (builder.extract_value(array.shape, 1) for array in (tile, terms))
        word, vector = ir.IntType(64), ir.VectorType(ir.FloatType(), TILE_ROWS)
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{TILE_ROWS}f32"
        )

        def pointer(array: Any, *offsets: Any) -> Any:
            at = array.data
            for offset in offsets:
                at = builder.gep(at, [offset])
            return at

        def lanes(*place: Any) -> Any:
            return builder.load(builder.bitcast(pointer(*place), vector.as_pointer()), align=4)

        def repeated(*place: Any) -> Any:
            one = builder.insert_element(vector(None), builder.load(pointer(*place)), word(0))
            return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), TILE_ROWS)(None))

        panel, slot = builder.mul(arguments[3], width), builder.add(arguments[3], word(TILE_ROWS))
        words = [word(0), word(0)]
        # Without AVX-512 the registers hold the sums of four queries only.
        at_once = TILE_QUERIES if "+avx512f" in context.codegen().magic_tuple()[2] else TILE_QUERIES // 2
        for start in range(0, TILE_QUERIES, at_once):
            sums = {
                query: cgutils.alloca_once_value(
                    builder, builder.fsub(builder.fneg(lanes(terms, slot)), repeated(terms, word(query)))
                )
                for query in range(start, start + at_once)
            }
            with cgutils.for_range(builder, width) as loop:
                rows = lanes(panels, panel, builder.mul(loop.index, word(TILE_ROWS)))
                for query, total in sums.items():
                    value = repeated(tile, builder.mul(word(query), width), loop.index)
                    builder.store(builder.call(multiply_add, [value, rows, builder.load(total)]), total)
            for query, total in sums.items():
                ours, theirs = repeated(terms, slots, word(query)), lanes(terms, slots, slot)
                least = builder.select(builder.fcmp_ordered("<", ours, theirs), ours, theirs)
                passed = builder.fcmp_unordered(">=", builder.load(total), least)
                bits = builder.zext(builder.bitcast(passed, ir.IntType(TILE_ROWS)), word)
                words[query // 4] = builder.or_(words[query // 4], builder.shl(bits, word(query % 4 * TILE_ROWS)))
        return context.make_tuple(builder, signature.return_type, words)

    return types.UniTuple(types.int64, 2)(tile, panels, terms, types.int64), generate


@inlined
def _offer(neighbor: Array, distance: Array, row: int, address: int, apart: float) -> None:
    """Insert into one list, unless the list is full of nearer rows or has this one already."""
    line, size = np.uint64(row), np.uint64(distance.shape[1])
    if apart > distance[line, size - _ONE]:
        return
    # Counting, and moving every entry by one place or none, leave the processor no branch to guess wrong.
    at = np.uint64(0)
    for rank in range(size):
        at += np.uint64(distance[line, rank] < apart)
    while at < size and distance[line, at] == apart and neighbor[line, at] < address:
        at += _ONE
    if at < size and neighbor[line, at] != address:
        for step in range(_ONE, size):
            place = size - step
            source = place - np.uint64(place > at)
            neighbor[line, place], distance[line, place] = neighbor[line, source], distance[line, source]
        neighbor[line, at], distance[line, at] = address, apart


@inlined
def _cosine_distance(product: float, square: float, other: float) -> float:
    """Exactly 0 between duplicates, and exactly 1 at right angles or to a row of zeros."""
    small, large = (square, other) if square < other else (other, square)
    apart: float = 1.0 - product / (large * np.sqrt(small / large)) if small > 0 else 1.0
    return apart if apart > 0 else 0.0


@inlined
def _settled(queries: Array, query: int, rows: Array, row: int, metric: int) -> float:
    """The distance in float64."""
    total = square = other = 0.0
    if metric == _EUCLIDEAN:
        for column in range(rows.shape[1]):
            step = np.float64(queries[query, column]) - np.float64(rows[row, column])
            total += step * step
        return float(np.sqrt(total))
    for column in range(rows.shape[1]):
        x, y = np.float64(queries[query, column]), np.float64(rows[row, column])
        total += x * y
        square += x * x
        other += y * y
    return 0.0 - total if metric == _DOT else _cosine_distance(total, square, other)


@inlined
def _pack(rows: Array, row: int, metric: int, centre: Array, tile: Array, slot: int) -> float:
    """Write a row into the tile, about the centre. Returns half its squared length, less the filter's rounding error.

    Those errors are at most (width + 8) 2^-23 times the two halves' sum (Higham, Accuracy and Stability, section 3.1).
    A row too long for float32 gets NaN, which passes every filter.
    """
    scale, half = 1.0, 0.0
    if metric == _COSINE:
        for column in range(rows.shape[1]):
            half += np.float64(rows[row, column]) * np.float64(rows[row, column])
        # A row of zeros is lifted off the origin, to be as far from every row as rows at right angles are.
        scale, half = (1 / np.sqrt(half), 0.0) if half > 0 else (0.0, 1.0)
    for column in range(rows.shape[1]):
        value = rows[row, column] * scale - centre[column]
        tile[slot, column] = value
        half += value * value
    share = (0.0 if metric == _DOT else 0.5) - (rows.shape[1] + 8) * 2.0**-24
    return float(half * share) if half < 1e36 else np.nan


@inlined
def _threshold(kth_distance: float, metric: int, width: int) -> float:
    """What the filter's value must reach, with room for underflow and for the rounding of a settled cosine."""
    room = (width + 8) * (2.0**-50 if metric == _COSINE else 1e-37)
    return -(kth_distance * kth_distance / 2 if metric == _EUCLIDEAN else kth_distance) - room


@kernel(writes=(*_LISTS, "centre", "tile", "panels", "terms"), fastmath={"reassoc"}, _nrt=False)
def scan_dense(
    queries: Array, query_address: Array, probes: Array, probe_bounds: Array, neighbor: Array, distance: Array,
    rows: Array, address: Array, members: Array, member_bounds: Array, back_neighbor: Array, back_distance: Array,
    metric: int, skip_self: bool, mutual: bool, centre: Array, tile: Array, panels: Array, terms: Array,
) -> None:  # fmt: skip
    """float32 only filters: every pair that might enter a list is settled in float64."""
    width = rows.shape[1]
    for bucket in range(len(member_bounds)):
        begin, size = member_bounds[bucket, 0], member_bounds[bucket, 1] - member_bounds[bucket, 0]
        if not size or probe_bounds[bucket, 0] == probe_bounds[bucket, 1]:
            continue
        # Step -1 makes the bucket's middle row its centre: lengths about it are small, and so is their rounding.
        for column in range(width):
            centre[column] = 0.0
        for at in range(-1 if metric != _DOT else 0, size):
            row = members[begin + (at if at >= 0 else size // 2)]
            half = _pack(rows, row, metric, centre, tile, 0)
            if at >= 0:
                terms[0, TILE_ROWS + at] = half
                terms[1, TILE_ROWS + at] = _threshold(back_distance[row, -1], metric, width) if mutual else np.inf
                for column in range(width):
                    panels[at // TILE_ROWS, column, at % TILE_ROWS] = tile[0, column]
            elif half == half:
                for column in range(width):
                    centre[column] = tile[0, column]
        for at in range(size, size + TILE_ROWS):
            terms[0, TILE_ROWS + at] = terms[1, TILE_ROWS + at] = np.inf
        for asking in range(probe_bounds[bucket, 0], probe_bounds[bucket, 1], TILE_QUERIES):
            count = probe_bounds[bucket, 1] - asking
            for slot in range(TILE_QUERIES):
                terms[0, slot] = terms[1, slot] = np.inf
                if slot < count:
                    terms[0, slot] = _pack(queries, probes[asking + slot], metric, centre, tile, slot)
                    terms[1, slot] = _threshold(distance[probes[asking + slot], -1], metric, width)
            for first in range(0, size, TILE_ROWS):
                low, high = _tile_hits(tile, panels, terms, first)
                while low | high:
                    if low:
                        bit, low = trailing_zeros(low), low & (low - 1)
                    else:
                        bit, high = trailing_zeros(high) + 64, high & (high - 1)
                    slot, at = bit // TILE_ROWS, first + bit % TILE_ROWS
                    if slot >= count or at >= size:
                        continue
                    query, row = probes[asking + slot], members[begin + at]
                    # Several tables offer the same row again, and looking is cheaper than settling.
                    known = skip_self and query_address[query] == address[row]
                    for rank in range(0 if mutual else neighbor.shape[1]):
                        known |= neighbor[query, rank] == address[row]
                    if known:
                        continue
                    apart = _settled(queries, query, rows, row, metric)
                    _offer(neighbor, distance, query, address[row], apart)
                    terms[1, slot] = _threshold(distance[query, -1], metric, width)
                    if mutual:
                        _offer(back_neighbor, back_distance, row, query_address[query], apart)
                        terms[1, TILE_ROWS + at] = _threshold(back_distance[row, -1], metric, width)


@inlined
def _sparse_square(queries: Any, query: int, rows: Any, row: int) -> float:
    """The squared Euclidean distance, by differences."""
    (starts, columns, values, _), (other_starts, other_columns, other_values, _) = queries, rows
    at, other, total = starts[query], other_starts[row], 0.0
    while at < starts[query + 1] or other < other_starts[row + 1]:
        ours = columns[at] if at < starts[query + 1] else 2**62
        theirs = other_columns[other] if other < other_starts[row + 1] else 2**62
        step = (values[at] if ours <= theirs else 0.0) - (other_values[other] if theirs <= ours else 0.0)
        total += step * step
        at += ours <= theirs
        other += theirs <= ours
    return total


@kernel(writes=(*_LISTS, "postings", "posted_row", "posted_value", "terms"), _nrt=False)
def scan_sparse(
    queries: Any, query_address: Array, probes: Array, probe_bounds: Array, neighbor: Array, distance: Array,
    rows: Any, address: Array, members: Array, member_bounds: Array, back_neighbor: Array, back_distance: Array,
    metric: int, skip_self: bool, mutual: bool, postings: Array, posted_row: Array, posted_value: Array, terms: Array,
) -> None:  # fmt: skip
    """Each side is (row starts, columns, values, squared lengths). Products come from the bucket's inverted index.

    `postings` holds the start and the end of each column's entries, and is all zeros between buckets. For each row of
    the bucket, `terms` holds its product with the query, its squared length, its k-th distance and 1 over its length.
    """
    (query_starts, query_columns, query_values, query_squares), (starts, columns, values, squares) = queries, rows
    rounding = (len(postings) + 8) * 2.0**-50
    for bucket in range(len(member_bounds)):
        begin, size = member_bounds[bucket, 0], member_bounds[bucket, 1] - member_bounds[bucket, 0]
        if probe_bounds[bucket, 0] == probe_bounds[bucket, 1]:
            continue
        for at in range(size):
            row = members[begin + at]
            terms[1, at], terms[2, at] = squares[row], back_distance[row, -1] if mutual else -np.inf
            terms[3, at] = 1 / np.sqrt(squares[row]) if squares[row] > 0 else 0.0
            for entry in range(starts[row], starts[row + 1]):
                postings[columns[entry], 1] += 1
        free = 1
        for at in range(size):
            for entry in range(starts[members[begin + at]], starts[members[begin + at] + 1]):
                column = columns[entry]
                if not postings[column, 0]:
                    postings[column, 0], postings[column, 1], free = free, free, free + postings[column, 1]
                posted_row[postings[column, 1]], posted_value[postings[column, 1]] = at, values[entry]
                postings[column, 1] += 1
        for asking in range(probe_bounds[bucket, 0], probe_bounds[bucket, 1]):
            query = probes[asking]
            for entry in range(query_starts[query], query_starts[query + 1]):
                column, value = query_columns[entry], query_values[entry]
                for posted in range(np.uint64(postings[column, 0]), np.uint64(postings[column, 1])):
                    terms[0, posted_row[posted]] += value * posted_value[posted]
            square, kth_distance = query_squares[query], distance[query, -1]
            scale = 1 / np.sqrt(square) if square > 0 else 0.0
            for at in range(size):
                product, terms[0, at] = terms[0, at], 0.0
                reach = kth_distance if kth_distance > terms[2, at] else terms[2, at]
                if metric == _EUCLIDEAN:
                    beyond = (square + terms[1, at]) * (1 - rounding) - 2 * product > reach * reach
                else:
                    beyond = (-product if metric == _DOT else 1 - rounding - product * scale * terms[3, at]) > reach
                if beyond:
                    continue
                row = members[begin + at]
                if skip_self and query_address[query] == address[row]:
                    continue
                if metric == _EUCLIDEAN:
                    apart = np.sqrt(_sparse_square(queries, query, rows, row))
                else:
                    apart = 0.0 - product if metric == _DOT else _cosine_distance(product, square, terms[1, at])
                _offer(neighbor, distance, query, address[row], apart)
                kth_distance = distance[query, -1]
                if mutual:
                    _offer(back_neighbor, back_distance, row, query_address[query], apart)
                    terms[2, at] = back_distance[row, -1]
        for at in range(size):
            for entry in range(starts[members[begin + at]], starts[members[begin + at] + 1]):
                postings[columns[entry], 0] = postings[columns[entry], 1] = 0


@kernel(writes=_LISTS, _nrt=False)
def merge_lists(neighbor: Array, distance: Array, rows: Array, more_neighbor: Array, more_distance: Array) -> None:
    """Offer each of the further lists, which are sorted, to the list at its place in `rows`."""
    for at in range(len(rows)):
        row = rows[at]
        empty = distance[row, 0] == np.inf
        for rank in range(more_neighbor.shape[1]):
            if empty:
                neighbor[row, rank], distance[row, rank] = more_neighbor[at, rank], more_distance[at, rank]
            else:
                _offer(neighbor, distance, row, more_neighbor[at, rank], more_distance[at, rank])
