"""A model's folder: `model.json`, `arrays.npz`, and for a few methods, blocks. See docs/model-format.md."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from fewlabel.blocks import Blocks, Engine
from fewlabel.errors import InputError
from fewlabel.storage import Location
from fewlabel.store import codec
from fewlabel.store.written import Written, json_text, write

FORMAT = "fewlabel-model"
FORMAT_VERSION = 1


def write_model(model: Any, folder: Location, engine: Engine) -> list[Written]:
    """Tasks write any blocks. `model.json` comes last, so a folder that has it is whole."""
    written: list[Written] = []

    def save_blocks(blocks: Blocks[Any]) -> str:
        name = f"blocks-{len(written)}"

        def save(pair: tuple[int, Any]) -> list[Written]:
            outline, arrays = codec.encode(pair[1])
            stem = f"{name}/{pair[0]}"
            return [write(folder, f"{stem}.npz", arrays), write(folder, f"{stem}.json", json_text(outline).encode())]

        for files in blocks.on(engine).keyed().collect("write the model's blocks", save):
            written.extend(files)
        return name

    outline, arrays = codec.encode(model, save_blocks)
    written.append(write(folder, "arrays.npz", arrays))
    document = {"format": FORMAT, "version": FORMAT_VERSION, "model": outline}
    written.append(write(folder, "model.json", json_text(document).encode()))
    return [replace(file, name=f"{folder.name}/{file.name}") for file in written]


def model_folder(given: Location) -> Location:
    """The model's own folder, given that or the result that holds it."""
    for folder in (given, given / "model"):
        if folder.is_folder() and (folder / "model.json").exists():
            return folder
    raise InputError(f"{given} holds no model. Give the --out folder of a finished run, or its `model` folder.")


def read_model(folder: Location) -> Any:
    with _reading(folder):
        document = json.loads((folder / "model.json").read())
        if document["format"] != FORMAT:
            raise ValueError("it is in another program's format")
        if document["version"] > FORMAT_VERSION:
            raise codec.UnknownType(f"format {document['version']}")
        return codec.decode(document["model"], (folder / "arrays.npz").read(), partial(_read_block, folder))


def _read_block(folder: Location, name: str, key: int) -> Any:
    with _reading(folder):
        blocks = folder / f"blocks-{int(name.removeprefix('blocks-'))}"
        return codec.decode(json.loads((blocks / f"{key:d}.json").read()), (blocks / f"{key:d}.npz").read())


@contextmanager
def _reading(folder: Location) -> Iterator[None]:
    try:
        yield
    except codec.UnknownType as error:
        raise InputError(f"The model in {folder} needs a newer fewlabel: it uses {error}. Upgrade.") from None
    except (ValueError, KeyError, TypeError, EOFError, FileNotFoundError, zipfile.BadZipFile) as error:
        raise InputError(f"The model in {folder} is damaged ({error}). Copy it again, or fit it again.") from None
