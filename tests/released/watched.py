"""Streams whose files are to change after the released code has learned them."""

from pathlib import Path

from deltalake import write_deltalake

import fewlabel
from support.streams import arrive, numbered

OPTIONS = {"label": "kind", "method": "naive-bayes", "features": "x", "once": True, "engine": "local"}


def store():
    for number, extension in enumerate(["csv", "csv", "csv", "parquet", "parquet"]):
        arrive(Path("files/in"), number, numbered(list(range(10 * number, 10 * number + 10))), extension)
    arrive(Path("files/in"), 5, b"PAR1 and no more")
    for start in (0, 10):
        write_deltalake("delta/in", numbered(list(range(start, start + 10))), mode="append")
    for name in ("files", "delta"):
        fewlabel.stream(f"{name}/in", out=f"{name}/out", **OPTIONS)
