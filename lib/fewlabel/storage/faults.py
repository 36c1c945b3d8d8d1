"""Failures of remote storage: refusals, which the user must put right, and faults, which are waited out."""

import errno
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import pyarrow as pa

from fewlabel.credentials import without_secrets
from fewlabel.errors import InputError, StorageFault

T = TypeVar("T")

PATIENCE_SECONDS = 90.0
"""Longer than a NameNode's failover, or a spell of throttling."""
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 5.0

# Neither Arrow nor the HDFS client gives more than the server's words.
_REFUSAL = re.compile(
    r"ACCESS_DENIED|INVALID_ACCESS_KEY_ID|SIGNATURE_DOES_NOT_MATCH|NO_SUCH_BUCKET|HTTP status (301|40[0-35])"
    r"|AccessControlException|ParentNotDirectory|InvalidPathException|encryption zone|[Uu]nsupported|GSSAPI|Kerberos"
)
_BUSY = re.compile(r"SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|HTTP status 5|SafeMode|Standby")
_REMEDIES = {
    "hdfs": "Check the address, your permissions, and that HADOOP_CONF_DIR names the cluster's settings.",
    "s3": "Check the bucket's name and the AWS credentials; a store other than Amazon's needs AWS_ENDPOINT_URL.",
}

_answered: set[str] = set()
_tasks: list[None] = []
"""An entry for each that is running in this process."""


class Unreachable(InputError):
    """A remote file system refuses, or has never answered. That points to its address or credentials, not to a file."""


def kind_of(scheme: str) -> str:
    """Hadoop has several names for these."""
    return {"s3a": "s3", "s3n": "s3", "viewfs": "hdfs"}.get(scheme, scheme)


def unreachable(action: str, uri: str, cause: str) -> Unreachable:
    remedy = _REMEDIES.get(kind_of(uri.partition(":")[0]), "Use a local path, or a URI on HDFS, S3 or GCS.")
    return Unreachable(f"Cannot {action} {uri}: {cause}. {remedy}")


@contextmanager
def trusting_addresses() -> Iterator[None]:
    """For a cluster's task: the launcher has tried every address, so silence is a fault even at the first call."""
    _tasks.append(None)
    try:
        yield
    finally:
        _tasks.pop()


def patiently(action: str, uri: str, call: Callable[[], T], is_answer: bool = True) -> T:
    """`call` must be safe to repeat. `is_answer` says whether its success shows that the address is right."""
    server = "/".join(uri.split("/")[:3])
    deadline, pause = time.monotonic() + PATIENCE_SECONDS, _FIRST_PAUSE_SECONDS
    while True:
        try:
            result = call()
        except (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError):
            _answered.add(server)
            raise
        except StorageFault:
            raise
        except (OSError, pa.ArrowException) as error:
            cause = without_secrets(str(error).strip().replace("\n", " ").rstrip("."))
            if "QuotaExceeded" in cause:
                raise OSError(errno.EDQUOT, cause) from None
            is_refusal = _REFUSAL.search(cause) or not isinstance(error, OSError)
            if is_refusal or not (_tasks or server in _answered or _BUSY.search(cause)):
                raise unreachable(action, uri, cause) from None
            if time.monotonic() >= deadline:
                raise StorageFault(f"Could not {action} {uri} within {PATIENCE_SECONDS:.0f} s: {cause}") from None
            if pause == 4 * _FIRST_PAUSE_SECONDS:
                print(f"fewlabel: waiting for {server}: {cause}", file=sys.stderr)
            time.sleep(min(pause, _LONGEST_PAUSE_SECONDS))
            pause *= 2
        else:
            _answered.update([server] * is_answer)
            return result
