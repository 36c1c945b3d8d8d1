"""A model's description, as `show` prints it for people."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fewlabel.report.summary import printable, some_of

_MOST_FEATURES = 60
_BY_FEATURE = ("coefficients", "means")


def description_text(description: Mapping[str, Any]) -> str:
    lines = []
    for key, value in description.items():
        if key in _BY_FEATURE and np.shape(value)[-1:] == (len(description["features"]),):
            lines += [f"{key}:", *_by_feature(description["features"], np.atleast_2d(value))]
        elif value not in (None, [], {}):
            lines.append(f"{key.replace('_', ' ')}: {_brief(value)}")
    return printable("\n".join(lines))


def _by_feature(names: Sequence[str], values: np.ndarray[Any, Any]) -> Iterator[str]:
    """A line for each feature or, where they are many, for those with the largest values."""
    shown = np.sort(np.argsort(-np.abs(values).max(axis=0), kind="stable")[:_MOST_FEATURES])
    width = max(len(names[index]) for index in shown)
    for index in shown:
        yield f"  {names[index]:<{width}}" + "".join(f" {value:>13.7g}" for value in values[:, index])
    if len(shown) < len(names):
        yield f"  and {len(names) - len(shown):,} smaller ones; --json prints all"


def _brief(value: Any) -> str:
    if isinstance(value, Mapping):
        return some_of(f"{key}={_brief(item)}" for key, item in value.items() if item not in (None, []))
    if isinstance(value, list):
        if value and isinstance(value[0], list):
            return f"{len(value):,} arrays; --json prints them"
        return some_of(map(_brief, value))
    return f"{value:.7g}" if isinstance(value, float) else str(value)
