"""Which spellings of a label name one class, and which name none."""

import re
import unicodedata
from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

_INVISIBLE = re.compile("[\x00-\x08\x7f\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe0e\ufe0f\ufeff]")
_LIGATURES_AND_WIDTHS = re.compile("[\ufb00-\ufb06\uff01-\uffee]+")
_TYPESET = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014\u2212", "''\"\"-----")

_NANS = "nan", "NaN", "NAN"
NANS = pa.array(_NANS)
NULL_MARKERS = pa.array(
    [
        *("\\N", "NULL", "(null)", "(NULL)", "<null>", "<NULL>", "[null]", "[NULL]"),
        *("<NA>", "<nil>", "NaT", *_NANS, "(blank)", "(Blank)"),
        *("#N/A", "#NA", "#N/A N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!"),
        *("#SPILL!", "#CALC!", "#FIELD!", "#BLOCKED!", "#CONNECT!", "#UNKNOWN!", "#BUSY!", "#GETTING_DATA", "#ERROR!"),
        # The errors of a failed look-up, as Excel writes them in other languages.
        *("#NV", "#N/D", "#N/B", "#N/DISP", "#I/T", "#SAKNAS!", "#PUUTTUU!", "#YOK", "#\u041d/\u0414"),
        *("#BEZUG!", "#WERT!", "#VALEUR!", "#¡REF!", "#¡VALOR!", "#VALOR!", "#RIF!", "#VALORE!", "#VERW!", "#WAARDE!"),
    ]
)
"""What databases, data frames and spreadsheets write where there is no value, and nobody calls a class."""

_SELDOM_CLASSES = {"null", "nil", "n/a", "n.a.", "?", ".", "--", "undefined", "unlabeled", "unlabelled", "tbd"}
_OFTEN_CLASSES = {"-1", "-", "na", "none", "unknown", "missing"}
_OPPOSITES = {"-1", "-"}
"""With one other class, these are the usual names of the negative one."""
_OVERWHELMING_SHARE, _LEAST_SHARE_OF_ROWS, _LEAST_ROWS = 0.8, 0.1, 10


def as_read(names: pa.Array) -> pa.Array:
    """One spelling for names that a reader takes for the same.

    >>> as_read(pa.array(["cafe\\u0301\\u00a0 noir\\u200b", None, "m²"])).to_pylist()
    ['café noir', None, 'm²']
    """
    distinct = names.unique()
    if not pc.match_substring_regex(distinct, "[^ -~]|  ").true_count:
        return names
    plain = [name and _as_read(name) for name in distinct.to_pylist()]
    return pa.array(plain, pa.string()).take(pc.index_in(names, distinct))


def _as_read(name: str) -> str:
    # NFKC on the whole name would also make one class of x² and x2.
    name = _LIGATURES_AND_WIDTHS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), _INVISIBLE.sub("", name))
    name = " ".join(unicodedata.normalize("NFC", name).split())
    return name.translate(_TYPESET) if len(name) > 1 else name


def may_mean_no_label(name: str) -> bool:
    return name.lower().removesuffix(".0") in _SELDOM_CLASSES | _OFTEN_CLASSES


def doubtful_class(counts: Counter[str], rows: int) -> str | None:
    """The commonest label, if its name and its share both suggest that it marks the rows without one."""
    name, count = max(counts.items(), key=lambda item: item[1], default=("", 0))
    word, given = name.lower().removesuffix(".0"), counts.total()
    if not count or not may_mean_no_label(name):
        return None
    if word in _SELDOM_CLASSES:
        return name
    # Among a few labels in a table of blanks, even a class that has most of them is just the commonest class.
    overwhelms = count > _OVERWHELMING_SHARE * given and count >= max(_LEAST_SHARE_OF_ROWS * rows, _LEAST_ROWS)
    if len(counts) > 2:
        return name if overwhelms or count > rows / 2 else None
    return name if overwhelms and word not in _OPPOSITES else None
