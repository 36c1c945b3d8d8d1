"""Values as text."""

import pyarrow as pa
import pyarrow.compute as pc


def spelled(values: pa.Array) -> pa.Array:
    """Values as text without surrounding spaces; gaps are empty."""
    return pc.utf8_trim_whitespace(values.cast(pa.string())).fill_null("")


def without_point_zero(names: pa.Array) -> pa.Array:
    """pandas writes 4 as 4.0 in a column that has gaps."""
    return pc.replace_substring_regex(names, r"^(-?\d+)\.0$", r"\1") if pc.ends_with(names, ".0").true_count else names
