"""Tables that a Python program passes."""

from typing import Any

import pyarrow as pa

from fewlabel.errors import InputError


def arrow_table(given: Any) -> pa.Table:
    try:
        if any(getattr(getattr(given, "index", None), "names", ())):
            # Arrow drops a pandas index that merely counts, even if it is the user's id.
            return pa.Table.from_pandas(given, preserve_index=True)
        return given.to_table() if hasattr(given, "scanner") else pa.table(given)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"The data must be a path, or a table that Arrow can take: {error}") from None
