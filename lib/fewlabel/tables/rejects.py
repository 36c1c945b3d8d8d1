"""Rows that are set aside, each with its reason."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from fewlabel.storage import Location


@dataclass(frozen=True)
class Reject:
    source: str
    place: str | None
    """Such as `line 7`; None for a whole file."""
    reason: str
    content: Any = None


@dataclass(frozen=True)
class RejectFiles:
    """Where one batch's rejects go. Each writer gives a name of its own."""

    folder: Location
    batch: str

    def write(self, name: str, rejects: Sequence[Reject]) -> int:
        if rejects:
            lines = (json.dumps(asdict(reject), default=str) + "\n" for reject in rejects)
            (self.folder / f"{self.batch}-{name}.jsonl").write("".join(lines).encode())
        return len(rejects)
