"""What the report and the summary say of the input's columns."""

from collections.abc import Mapping
from typing import Any

from fewlabel.features.encoder import Remarks
from fewlabel.features.meanings import Meaning
from fewlabel.report.summary import counted, some_of


def column_facts(meanings: Mapping[str, Meaning]) -> dict[str, Any]:
    columns = [
        {
            "column": name,
            "meaning": each.kind,
            "used": not each.why_left_out,
            "detail": each.why_left_out or each.detail,
        }
        for name, each in meanings.items()
    ]
    return {"meanings": columns}


def remark_facts(remarks: Mapping[str, Remarks]) -> dict[str, Any]:
    return {
        "unseen_categories": {name: each.unseen for name, each in remarks.items() if each.unseen},
        "words_for_values": {name: each.words for name, each in remarks.items() if each.words},
        "empty_features": [name for name, each in remarks.items() if not each.filled],
    }


def remark_notes(facts: Mapping[str, Any]) -> list[str]:
    notes = []
    if empty := facts.get("empty_features"):
        notes.append(f"The model uses columns that are empty here, so it may be less right: {some_of(empty)}.")
    about = {
        "unseen_categories": "Categories that the model has not seen",
        "words_for_values": "Words in place of values",
    }
    for key, words in about.items():
        if listing := some_of(f"{name} ({counted(count, 'row')})" for name, count in facts.get(key, {}).items()):
            notes.append(f"{words}: {listing}.")
    return notes


def reasons_of(left_out: Mapping[str, str]) -> str:
    return some_of(f"{name} ({reason})" for name, reason in left_out.items())
