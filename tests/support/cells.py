"""Files' cells as the readers give them, before anything decides what they mean."""

import pickle

import cloudpickle
import pyarrow as pa

from fewlabel.storage import Location
from fewlabel.tables.files import input_files
from fewlabel.tables.formats import pieces_of, reading_from
from fewlabel.tables.options import ReadOptions


def pieces_at(path, split=False, **options):
    reading = ReadOptions(**options)
    files = input_files(Location.of(path), reading.input_format)
    return [piece for file in files for piece in pieces_of(file, reading, split)]


def cells_of(pieces):
    """Each piece is pickled first, as for a task on another machine."""
    tables = []
    for piece in pieces:
        with reading_from(piece.origin):
            tables += pickle.loads(cloudpickle.dumps(piece)).read()
    return pa.concat_tables(tables, promote_options="permissive") if tables else pa.table({})


def cells_at(path, **options):
    return cells_of(pieces_at(path, **options)).to_pydict()


def saved(folder, content, name="t.csv"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name
