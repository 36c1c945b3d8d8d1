"""Delta and Iceberg tables for tests, with the deletes that only Spark writes made from the formats' specifications."""

import json
import struct
import uuid
import zlib

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record
from pyroaring import BitMap

_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def delta_actions(folder, kind):
    lines = [line for log in sorted(folder.glob("_delta_log/*.json")) for line in log.read_text().splitlines()]
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def commit_to_delta(folder, *actions):
    version = len(list(folder.glob("_delta_log/*.json")))
    (folder / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def add_deletion_vector(folder, add, positions):
    bitmap = struct.pack("<IQI", 1681511377, 1, 0) + BitMap(positions).serialize()
    name = uuid.uuid4()
    content = b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (folder / f"deletion_vector_{name}.bin").write_bytes(content)
    z85 = "".join(
        _Z85[word // 85**power % 85] for word in struct.unpack(">4I", name.bytes) for power in (4, 3, 2, 1, 0)
    )
    vector = {"storageType": "u", "pathOrInlineDv": z85, "offset": 1, "sizeInBytes": len(bitmap)}
    commit_to_delta(
        folder,
        {"remove": {"path": add["path"], "dataChange": True, "deletionTimestamp": 1}},
        {"add": add | {"deletionVector": vector | {"cardinality": len(positions)}}},
    )


def iceberg_table(warehouse, schema):
    """An empty table in `warehouse`/db/t."""
    warehouse.mkdir(parents=True, exist_ok=True)
    catalog = SqlCatalog("test", uri="sqlite:///:memory:", warehouse=f"file://{warehouse}")
    catalog.create_namespace("db")
    return catalog.create_table("db.t", schema)


class _DeleteManifest(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return super()._meta | {"content": "deletes"}


def add_delete_file(table, data_path, positions, content=DataFileContent.POSITION_DELETES):
    parent, place = table.current_snapshot(), f"{table.location()}/metadata/{uuid.uuid4()}"
    number, sequence = parent.snapshot_id // 2, parent.sequence_number + 1
    path = f"{table.location()}/data/{uuid.uuid4()}-deletes.parquet"
    pq.write_table(pa.table({"file_path": [data_path] * len(positions), "pos": positions}), path)
    deletes = DataFile.from_args(
        content=content,
        file_path=path,
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(positions),
        file_size_in_bytes=len(table.io.new_input(path)),
    )
    with _DeleteManifest(
        table.spec(), table.schema(), table.io.new_output(f"{place}-m.avro"), number, "null"
    ) as writer:
        writer.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, snapshot_id=number, data_file=deletes))
    listing = table.io.new_output(f"{place}.avro")
    with write_manifest_list(2, listing, number, parent.snapshot_id, sequence, "null") as manifests:
        manifests.add_manifests([writer.to_manifest_file(), *parent.manifests(table.io)])
    snapshot = Snapshot(
        snapshot_id=number,
        parent_snapshot_id=parent.snapshot_id,
        sequence_number=sequence,
        manifest_list=listing.location,
        summary=Summary(Operation.DELETE),
    )
    updates = (
        AddSnapshotUpdate(snapshot=snapshot),
        SetSnapshotRefUpdate(ref_name="main", type="branch", snapshot_id=number),
    )
    table.catalog.commit_table(table, (), updates)
    table.refresh()
