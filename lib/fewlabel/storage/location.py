"""Files by URI. Every read and write of the project goes through this layer."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from fewlabel.credentials import Login, split_login
from fewlabel.errors import InputError
from fewlabel.storage.hdfs import connect

_REMOTE = re.compile(r"([a-z][a-z0-9]+)://([^/]*)(.*)", re.DOTALL | re.IGNORECASE)
_LOCAL_URI = re.compile(r"file:(?://[^/]*)?(/.*)", re.DOTALL)
_OBJECT_STORES = ("s3", "gcs")
_REMEDIES = {
    "hdfs": "It needs Hadoop's client and libhdfs.so: set HADOOP_HOME, or ARROW_LIBHDFS_DIR to the library's folder.",
    "s3": "Check the bucket's name and the AWS credentials; a store other than Amazon's needs AWS_ENDPOINT_URL.",
}

_has_worked: set[tuple[str, str, str]] = set()


class Unreachable(InputError):
    """A remote file system failed at its first use, which points to its address or to credentials."""


def _kind(scheme: str) -> str:
    """Hadoop has several names for these."""
    return {"s3a": "s3", "s3n": "s3", "viewfs": "hdfs"}.get(scheme, scheme)


def _unreachable(action: str, uri: str, cause: str) -> Unreachable:
    scheme = _kind(uri.partition(":")[0])
    remedy = _REMEDIES.get(scheme, "Use a local path, or a URI on HDFS, S3 or Google Cloud Storage.")
    return Unreachable(f"Cannot {action} {uri}: {cause.strip().rstrip('.')}. {remedy}")


@contextmanager
def _first_use(action: str, uri: str) -> Iterator[None]:
    """Later failures stay what they are, so that a network's bad minute is not taken for wrong input."""
    remote = _REMOTE.fullmatch(uri)
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if not remote or (action, remote[1], remote[2]) in _has_worked:
            raise
        raise _unreachable(action, uri, str(error)) from None
    if remote:
        _has_worked.add((action, remote[1], remote[2]))


@cache
def _file_system(scheme: str, authority: str, login: Login | None) -> tuple[fs.FileSystem, str]:
    place = f"{_kind(scheme)}://{authority}/"
    whole = login.put_into(_kind(scheme), authority) if login else place
    try:
        if _kind(scheme) == "hdfs":
            return connect(scheme, authority), ""
        # For S3, Arrow takes the endpoint from AWS_ENDPOINT_URL or, without one, asks Amazon for the bucket's region.
        system, root = fs.FileSystem.from_uri(whole)
    except (pa.ArrowException, OSError) as error:
        raise _unreachable("open", f"{scheme}://{authority}", str(error).replace(whole, place)) from None
    return system, root.rstrip("/")


@dataclass(frozen=True, order=True)
class Location:
    """A file or folder: an absolute local path, or a URI such as `s3://bucket/key` or `hdfs:///path`."""

    uri: str
    """It holds no secret, and may be shown and stored."""
    login: Login | None = field(default=None, repr=False, compare=False)

    def __post_init__(self) -> None:
        # Hadoop hands URIs back with the keys that they were given.
        if "@" in self.uri and self.login is None and (login := split_login(self.uri)[1]) and login.password:
            object.__setattr__(self, "uri", login.name)
            object.__setattr__(self, "login", login)

    @staticmethod
    def of(given: "str | os.PathLike[str] | Location") -> "Location":
        if isinstance(given, Location):
            return given
        if not isinstance(given, str | os.PathLike):
            raise InputError(
                f"A path is needed here, not a {type(given).__name__}. A result has its model in `.model`."
            )
        text, login = split_login(os.fspath(given))
        if local := _LOCAL_URI.fullmatch(text):
            text = unquote(local[1])
        elif text.startswith("hdfs:/") and not text.startswith("hdfs://"):  # as Hadoop prints it
            text = text.replace("/", "///", 1)
        if remote := _REMOTE.fullmatch(text):
            return Location(f"{remote[1].lower()}://{remote[2]}{remote[3].rstrip('/')}", login)
        if login:
            raise InputError(f"{text} is no URI that fewlabel can open. Write it as text, such as s3://bucket/key.")
        return Location(os.path.abspath(os.path.expanduser(text)))

    def __truediv__(self, name: str) -> "Location":
        folder = self.uri if self.uri.endswith("://") else self.uri.rstrip("/")
        return Location(f"{folder}/{name}", self.login)

    def at(self, uri: str) -> "Location":
        """Another place, with this one's login if it is in the same bucket."""
        here, there = _REMOTE.fullmatch(self.uri), _REMOTE.fullmatch(uri)
        is_same = here and there and (_kind(here[1]), here[2]) == (_kind(there[1]), there[2])
        return Location(uri, self.login if is_same else None)

    def __str__(self) -> str:
        """The short form for messages."""
        return self.uri.removeprefix(os.getcwd() + "/")

    @property
    def name(self) -> str:
        return self.uri.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        remote = _REMOTE.fullmatch(self.uri)
        return self if remote and not remote[3] else Location(self.uri.rpartition("/")[0] or "/", self.login)

    @property
    def is_local(self) -> bool:
        return not _REMOTE.fullmatch(self.uri)

    def resolve(self) -> tuple[fs.FileSystem, str]:
        """The Arrow file system, and the path within it."""
        remote = _REMOTE.fullmatch(self.uri)
        if not remote:
            return fs.LocalFileSystem(), self.uri
        system, root = _file_system(remote[1], remote[2], self.login)
        return system, root + remote[3] or "/"

    def canonical(self) -> "Location":
        """One spelling for each file, whatever links lead to it."""
        return Location(os.path.realpath(self.uri)) if self.is_local else self

    def info(self) -> fs.FileInfo:
        system, path = self.resolve()
        with _first_use("read", self.uri):
            return system.get_file_info(path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def is_folder(self) -> bool:
        return bool(self.info().type == fs.FileType.Directory)

    def files(self, recursive: bool = True) -> dict[str, fs.FileInfo]:
        """The files in this folder, by relative path; none if it does not exist."""
        system, path = self.resolve()
        found = system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))
        return {info.path.removeprefix(path).lstrip("/"): info for info in found if info.is_file}

    def names(self) -> list[str]:
        """Of the files and folders directly in this folder; none if it does not exist."""
        system, path = self.resolve()
        return [info.base_name for info in system.get_file_info(fs.FileSelector(path, allow_not_found=True))]

    def open(self) -> pa.NativeFile:
        """For reading, with random access."""
        system, path = self.resolve()
        return system.open_input_file(path)

    def stream(self) -> pa.NativeFile:
        """For reading from the start, decompressed if the name says so."""
        system, path = self.resolve()
        return system.open_input_stream(path)

    def read(self) -> bytes:
        with self.open() as file:
            return bytes(file.read())

    def mapped(self) -> pa.Buffer:
        """A local file's content, which is read as it is used, even after the file is removed."""
        with pa.memory_map(self.uri) as file:
            return file.read_buffer()

    @contextmanager
    def create(self) -> Iterator[pa.NativeFile]:
        """For writing. Readers see the whole file or none of it, even when two tasks write it at once."""
        if self._is_object:
            yield (content := pa.BufferOutputStream())
            self._upload(content.getvalue())
            return
        draft = self.parent / f".{self.name}.{uuid.uuid4().hex}"
        system, path = draft.resolve()
        self.parent.make_folder()
        try:
            with system.open_output_stream(path, compression=None) as file:
                yield file
            draft.move_to(self)
        except BaseException:
            draft.remove()
            raise

    def write(self, content: bytes | pa.Buffer) -> None:
        with self.create() as file:
            file.write(content)

    def make_folder(self) -> None:
        if not self._is_object:
            system, path = self.resolve()
            system.create_dir(path)

    def move_to(self, destination: "Location") -> None:
        """Move one file within its file system, over any that is there. On S3 that is a copy, then a deletion."""
        system, path = self.resolve()
        system.move(path, destination.resolve()[1])

    def remove(self) -> None:
        """Delete the file or the whole folder, if it is there."""
        system, path = self.resolve()
        if (kind := self.info().type) != fs.FileType.NotFound:
            with suppress(FileNotFoundError):
                (system.delete_dir if kind == fs.FileType.Directory else system.delete_file)(path)

    @property
    def _is_object(self) -> bool:
        """Object stores have no folders and no rename, but show an upload only once it is closed."""
        return not self.is_local and self.resolve()[0].type_name in _OBJECT_STORES

    def _upload(self, content: pa.Buffer) -> None:
        system, path = self.resolve()
        try:
            with _first_use("write", self.uri), system.open_output_stream(path, compression=None) as file:
                file.write(content)
        except KeyboardInterrupt:
            # Arrow has no way to abandon an upload: closing it has published whatever was written.
            if self.info().size != content.size:
                self.remove()
            raise
