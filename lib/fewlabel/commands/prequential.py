"""`compare --resampling prequential`: replay a table through the methods of `stream`, with no Spark."""

from dataclasses import dataclass
from typing import Any

from fewlabel.commands.result import Result
from fewlabel.errors import InputError
from fewlabel.options import Options, option


@dataclass(frozen=True, kw_only=True)
class PrequentialOptions(Options):
    """With --resampling prequential."""

    time: str | None = option(None, "the column that orders the rows; by default they come as they are", metavar="COL")
    batch_rows: int = option(200, "how many rows are predicted before any of them is learned", at_least=1)
    window: str | None = option(None, "refit on the latest rows: so many, or a span of --time such as 7d", metavar="W")
    on_drift: str = option("auto", "what to do about drift", choices=("auto", "forget", "retrain", "none"))


def compare_prequential(data: Any, given: dict[str, Any]) -> Result:
    raise InputError("--resampling prequential is not available yet.")
