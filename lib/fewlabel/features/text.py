"""Columns of free text, as hashed word counts or TF-IDF."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from fewlabel.blocks import Array, Matrix
from fewlabel.cells.spelling import spelled
from fewlabel.features.encoder import Encoder, Fitted
from fewlabel.features.scaling import unit_rows
from fewlabel.storable import storable
from fewlabel.tables.part import Part

BUCKETS = 1 << 18

_SEPARATORS = r"[^\pL\pM\pN\p{So}\p{Sc}]+"
# Scripts that put no spaces between words, and symbols such as emoji and currency signs, give a token per character.
_LONE_CHARACTERS = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{So}\p{Sc}]\pM*)"


def tokens(texts: pa.Array) -> pa.ListArray:
    """Each text's words, in lower case and compatibility form; some may be empty.

    >>> [word for word in tokens(pa.array(["Привет, ﬁne 5€: 你好!"]))[0].as_py() if word]
    ['привет', 'fine', '5', '€', '你', '好']
    """
    folded = pc.utf8_lower(pc.utf8_normalize(texts, "NFKD"))
    spaced = pc.replace_substring_regex(folded, _LONE_CHARACTERS, r" \1 ")
    return pc.split_pattern(pc.replace_substring_regex(spaced, _SEPARATORS, " "), " ")


def _word_counts(part: Part, name: str) -> Matrix:
    words = tokens(spelled(part.cells(name)))
    encoded = words.flatten().dictionary_encode()
    vocabulary = encoded.dictionary.cast(pa.binary()).to_pylist()
    bucket = np.array([zlib.crc32(word) % BUCKETS if word else -1 for word in vocabulary], np.int32)
    columns, rows = bucket[encoded.indices.to_numpy()], words.value_parent_indices().to_numpy().astype(np.int32)
    real = columns >= 0
    return sparse.csr_array((np.ones(real.sum(), np.float32), (rows[real], columns[real])), shape=(len(part), BUCKETS))


@storable("text")
@dataclass(frozen=True)
class TextEncoder(Encoder):
    inverse_frequency: Array | None
    """None leaves raw counts."""

    @property
    def width(self) -> int:
        return BUCKETS

    def encode(self, part: Part, dtype: np.dtype[Any]) -> Matrix:
        counts = _word_counts(part, self.column).astype(dtype)
        if self.inverse_frequency is None:
            return counts
        counts.data = (1 + np.log(counts.data)) * self.inverse_frequency[counts.indices]
        return unit_rows(counts)


@dataclass(frozen=True)
class TextProfile:
    texts: int
    texts_with_word: Array

    @staticmethod
    def of(part: Part, name: str) -> "TextProfile":
        return TextProfile(len(part), np.bincount(_word_counts(part, name).indices, minlength=BUCKETS))

    def merge(self, other: "TextProfile") -> "TextProfile":
        return TextProfile(self.texts + other.texts, self.texts_with_word + other.texts_with_word)

    def fitted(self, name: str, weighted: bool) -> Fitted:
        inverse_frequency = (1 + np.log((1 + self.texts) / (1 + self.texts_with_word))).astype(np.float32)
        encoder = TextEncoder(name, inverse_frequency if weighted else None)
        return Fitted(encoder, self.texts_with_word.sum() / self.texts, stays_sparse=True)
