"""A stream is always continued, so most of the options that it was started with must stay."""

from typing import Any

from fewlabel.errors import InputError
from fewlabel.options import flag
from fewlabel.tables.options import ReadOptions

_MAY_CHANGE = {"half_life", "on_drift", "max_iter", "tol", "window", "label_case", "unlabeled", "min_confidence"}


def refuse_changes(stored: dict[str, Any], settings: dict[str, Any]) -> None:
    free = _MAY_CHANGE | ReadOptions.declarations().keys()
    for name, value in sorted(settings.items()):
        was = stored.get(name)
        if value != was and (name not in free or (name == "window" and was is None)):
            shown = ",".join(map(str, was)) if isinstance(was, tuple) else was
            how = (
                f"without {flag(name)}"
                if was is None or was is False or name == "from"
                else f"with {flag(name)} {shown}"
            )
            raise InputError(
                f"The stream in --out was started {how}, and is always continued. Keep to that, or choose another "
                "--out, perhaps with --from this one."
            )
