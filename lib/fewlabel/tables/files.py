"""From a file, folder or glob to the files that make up a table."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import unquote

from pyarrow.fs import FileInfo

from fewlabel.errors import InputError, NoRows, listed
from fewlabel.storage import Location

_FORMATS = {
    **dict.fromkeys(("parquet", "parq", "pq"), "parquet"),
    **dict.fromkeys(("csv", "tsv", "tab"), "csv"),
    **dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl"),
    **dict.fromkeys(("libsvm", "svm", "svmlight"), "libsvm"),
}
_COMPRESSED = re.compile(r"\.(gz|bz2|zst|lz4)$")
_WILDCARD = re.compile(r"[*?[]")
_RESULT_PARTS = ("rows/", "model/", "report.", "label_next")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class InputFile:
    location: Location
    format: str
    size: int
    modified: int | None
    partition: dict[str, str | None]
    """The columns that Hive-style folders such as `year=2024` give to every row of the file."""
    note: str | None = None
    """What the summary should say of the folder that holds it."""

    @property
    def extension(self) -> str:
        return _extension(self.location.name)

    @property
    def is_compressed(self) -> bool:
        return bool(_COMPRESSED.search(self.location.name))


def input_files(source: Location, format: str | None, skip: Location | None = None) -> list[InputFile]:
    """The files in name order. Hidden ones, as Spark and Hive leave them, and any under `skip` are passed over."""
    if source.exists() and not source.is_folder():
        found = {source.name: source.info()}
        root, named = source.parent, True
    else:
        root, found = _below(source)
        named = False
    if skip is not None and skip.uri.startswith(root.uri + "/") and not named:
        found = {name: info for name, info in found.items() if not (root / name).uri.startswith(skip.uri + "/")}
    found = {name: info for name, info in found.items() if info.size}
    passed_over = []
    if format is None and any(_extension(name) in _FORMATS for name in found):
        # Beside data files, a README or a picture is no part of the table; Hive's files have no extension at all.
        passed_over = sorted(name for name in found if _extension(name) not in ("", *_FORMATS))
        found = {name: info for name, info in found.items() if _extension(name) in ("", *_FORMATS)}
    note = f"Passed over in {source}, for their extension: {listed(passed_over, 4)}." if passed_over else None
    if not found:
        raise NoRows(f"{source} is empty. Give a file, folder or glob that holds rows.")
    return [
        InputFile(root / name, format or _format(root / name), info.size, info.mtime_ns, _partition(name), note)
        for name, info in sorted(found.items(), key=lambda item: _natural_order(item[0]))
    ]


def glob_root(source: Location) -> tuple[Location, list[str]]:
    """The path before any wildcard, and the steps after it."""
    root, pattern = source, list[str]()
    while _WILDCARD.search(root.uri) and not root.exists():
        root, pattern = root.parent, [root.name, *pattern]
    return root, pattern


def _below(source: Location) -> tuple[Location, dict[str, FileInfo]]:
    root, pattern = glob_root(source)
    found = {}
    below = root.files() if root.is_folder() else {}
    # An earlier result is no part of the table beside it, unless the glob asks for it.
    results = tuple(
        name.removesuffix("_manifest.json") + part
        for name in below
        if name.rpartition("/")[2] == "_manifest.json"
        for part in _RESULT_PARTS
        if not any(step.startswith(part.rstrip("/.")) for step in pattern)
    )
    for name, info in below.items():
        steps = name.split("/")
        hidden = any(step.startswith(".") or (step.startswith("_") and "=" not in step) for step in steps)
        if not hidden and not name.startswith(results) and _matches(steps, pattern):
            found[name] = info
    if not found and not source.exists():
        raise NoRows(f"{source} {'matches no file' if pattern else 'does not exist'}. Check the path.")
    return root, found


def _matches(steps: list[str], pattern: list[str]) -> bool:
    """Whether the glob matches the file or a folder above it."""
    if not pattern or not steps:
        return not pattern
    if pattern[0] == "**":
        return _matches(steps, pattern[1:]) or _matches(steps[1:], pattern)
    return fnmatchcase(steps[0], pattern[0]) and _matches(steps[1:], pattern[1:])


def _natural_order(name: str) -> list[str]:
    """Puts part-2 before part-10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name]


def _extension(name: str) -> str:
    stem, _, extension = _COMPRESSED.sub("", name.rpartition("/")[2]).rpartition(".")
    return extension.lower() if stem else ""


def _format(file: Location) -> str:
    extension = _extension(file.name)
    if extension in _FORMATS:
        return _FORMATS[extension]
    with file.stream() as stream:
        head = stream.read(256)
    if head.startswith(b"PAR1"):
        return "parquet"
    if extension in ("", "txt", "dat", "data") and b"\0" not in head:
        return "libsvm" if re.match(rb"\S* \d+:\S", head) else "jsonl" if head.startswith(b"{") else "csv"
    raise InputError(
        f"{file} is not a kind of file that fewlabel reads. Save it as Parquet, CSV, TSV, JSON Lines or libsvm, "
        "or name its format with --input-format."
    )


def _partition(name: str) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}
