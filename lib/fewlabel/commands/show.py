"""`show`: print a saved model."""

from dataclasses import dataclass
from typing import Any

from fewlabel.commands.command import Command
from fewlabel.options import Options, option, refuse_unknown
from fewlabel.report.description import description_text
from fewlabel.saved_models import opened
from fewlabel.store.written import json_text


@dataclass(frozen=True, kw_only=True)
class ShowOptions(Options):
    """Output."""

    json: bool = option(False, "print everything, as JSON")


def _show(model: Any, given: dict[str, Any]) -> str:
    options = ShowOptions.pop_from(given)
    refuse_unknown(given, "show", SHOW.options)
    description = opened(model)[0].describe()
    return json_text(description).rstrip() if options.json else description_text(description)


SHOW = Command(_show, ("MODEL",), (ShowOptions,))
