"""Tasks, blocks and messages as bytes, for the length of one run. Arrays travel raw, so they can be memory-mapped."""

import io
import pickle
import struct
from typing import Any

import cloudpickle
import pyarrow as pa

_ALIGNMENT = 64


def _stream_of(table: pa.Table) -> pa.Buffer:
    def written(sink: pa.NativeFile) -> pa.NativeFile:
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        return sink

    # Measuring first spares a growing buffer its copies.
    content = pa.allocate_buffer(written(pa.MockOutputStream()).size())
    written(pa.FixedSizeBufferWriter(content))
    return content


def _table(content: Any) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(content)).read_all()


def _column(table: pa.Table) -> pa.ChunkedArray:
    return table.column(0)


def _array(table: pa.Table) -> pa.Array:
    return table.column(0).combine_chunks()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # Arrow pickles a slice with the whole of its parent; its stream format does not.
        if isinstance(value, pa.Table):
            return _table, (pickle.PickleBuffer(_stream_of(value)),)
        if isinstance(value, pa.Array | pa.ChunkedArray):
            return _array if isinstance(value, pa.Array) else _column, (pa.table([value], [""]),)
        return super().reducer_override(value)


def pieces(value: Any) -> list[bytes | memoryview]:
    """The serialised value, to be written in order. Arrays are not copied."""
    buffers: list[pickle.PickleBuffer] = []
    outline = io.BytesIO()
    _Pickler(outline, protocol=5, buffer_callback=buffers.append).dump(value)
    parts = [outline.getbuffer(), *(buffer.raw() for buffer in buffers)]
    index = struct.pack(f"<{len(parts) + 1}Q", len(parts), *map(len, parts))
    padded: list[bytes | memoryview] = []
    for part in (memoryview(index), *parts):
        padded += (part, bytes(-len(part) % _ALIGNMENT))
    return padded


def dumps(value: Any) -> bytes:
    return b"".join(pieces(value))


def size_of(value: Any) -> int:
    """About how many bytes a value takes in a shuffle."""
    return sum(map(len, pieces(value)))


def loads(content: bytes | pa.Buffer) -> Any:
    """The value, whose arrays are read-only views of `content`."""
    view = memoryview(content).cast("B").toreadonly()
    (count,) = struct.unpack_from("<Q", view)
    end = 8 * (count + 1)
    parts = []
    for size in struct.unpack_from(f"<{count}Q", view, 8):
        start = end + -end % _ALIGNMENT
        end = start + size
        parts.append(view[start:end])
    return pickle.loads(parts[0], buffers=parts[1:])
