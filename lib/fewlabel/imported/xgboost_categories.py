"""The names of a feature's categories in an XGBoost file.

Given a pandas column, XGBoost 3.2 counts the names' lengths in characters and then stores that many bytes of UTF-8.
Past the first letter that is not ASCII, the names are thus cut in the wrong places and the last ones are lost. From
Polars they are whole. The file does not say which happened, so the values are tried against both readings.
"""

import codecs
from itertools import accumulate, pairwise


class CategoryNames:
    def __init__(self, stored: list[bytes]) -> None:
        content = b"".join(stored)
        text = codecs.getincrementaldecoder("utf-8")("replace").decode(content)
        is_readable = all(each.decode(errors="ignore").encode() == each for each in stored)
        self._as_stored = {each.decode(): code for code, each in enumerate(stored)} if is_readable else {}
        self._by_characters: dict[str, int] = {}
        self._cut: list[tuple[int, int, bytes]] = []
        """For each name that has lost its end: its code, its length in characters, and the bytes that are left."""
        for code, (start, end) in enumerate(pairwise(accumulate(map(len, stored), initial=0))):
            if end <= len(text):
                self._by_characters[text[start:end]] = code
            else:
                left = content[len(text[:start].encode()) :] if start <= len(text) else b""
                self._cut.append((code, end - start, left))

    def codes(self, values: list[str]) -> list[int | None]:
        """None for a category that training never saw. A `LookupError` holds a value that the file leaves in doubt.

        >>> CategoryNames(["Köl".encode(), "nZüri".encode()]).codes(["Köln", "Zürich", "Bern"])
        [0, 1, None]
        """
        fits = {value: self._fits(value) for value in values}
        if any(value in self._as_stored and not fits[value] for value in values):
            return [self._as_stored.get(value) for value in values]
        is_miscut = any(value not in self._as_stored and any(fits[value].values()) for value in values)
        for value, codes in fits.items():
            if value in self._as_stored and not is_miscut:
                codes[self._as_stored[value]] = True
            if len(codes) > 1 or not all(codes.values()):
                raise LookupError(value)
        return [next(iter(fits[value]), None) for value in values]

    def _fits(self, value: str) -> dict[int, bool]:
        """If lengths count characters: the codes that the value may have, and whether more than its length says so."""
        if value in self._by_characters:
            return {self._by_characters[value]: True}
        spelling = value.encode()
        return {code: bool(left) for code, size, left in self._cut if size == len(value) and spelling.startswith(left)}
