"""Values as text."""

import unicodedata

import pyarrow as pa
import pyarrow.compute as pc


def spelled(values: pa.Array) -> pa.Array:
    """Values as text without surrounding spaces; gaps are empty."""
    return pc.utf8_trim_whitespace(values.cast(pa.string())).fill_null("")


def composed(texts: pa.Array) -> pa.Array:
    """In Unicode's form NFKC. Before version 26, Arrow's own function leaves accents apart from their letters."""
    is_wide = pc.invert(pc.string_is_ascii(texts)).fill_null(False)
    if not is_wide.true_count:
        return texts
    wide = texts.filter(is_wide).dictionary_encode()
    forms = pa.array([unicodedata.normalize("NFKC", text) for text in wide.dictionary.to_pylist()], texts.type)
    return pc.replace_with_mask(texts, is_wide, forms.take(wide.indices))


def without_point_zero(names: pa.Array) -> pa.Array:
    """pandas writes 4 as 4.0 in a column that has gaps."""
    return pc.replace_substring_regex(names, r"^(-?\d+)\.0$", r"\1") if pc.ends_with(names, ".0").true_count else names
