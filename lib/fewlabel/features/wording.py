"""How wordy a column of text is, which tells prose from categories and from names."""

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

_CELLS_TRIED, _LETTERS_TRIED = 64, 200
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u4e00-\u9fff"
"""Thai, Lao, Burmese, Khmer, kana and Han, in which a word is about two characters."""
_WORD = re.compile(rf"[{_UNSPACED}]{{2}}|(?<!\S)[(\"']?[^\W\d_{_UNSPACED}][^\s\d_]")
_LONGEST_NAME = 5.0


@dataclass(frozen=True)
class Wording:
    """Over some distinct cells of each block."""

    cells: int = 0
    words: int = 0
    capitalised: int = 0

    @staticmethod
    def of(distinct: pa.Array) -> "Wording":
        some = pc.utf8_slice_codeunits(distinct[:: -(-len(distinct) // _CELLS_TRIED)], 0, _LETTERS_TRIED).to_pylist()
        beginnings = _WORD.findall("\n".join(some))
        return Wording(sum(map(bool, some)), len(beginnings), sum(map(str.istitle, beginnings)))

    def merge(self, other: "Wording") -> "Wording":
        return Wording(self.cells + other.cells, self.words + other.words, self.capitalised + other.capitalised)

    @property
    def words_a_cell(self) -> float:
        return self.words / max(self.cells, 1)

    @property
    def is_names(self) -> bool:
        """Of people, firms or places: a few words, nearly all with a capital."""
        return self.capitalised > 0.8 * self.words and self.words_a_cell < _LONGEST_NAME
