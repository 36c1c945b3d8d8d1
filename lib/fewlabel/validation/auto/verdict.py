"""What the held-out labels say of `auto`'s own result, allowing for its choice of weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np

from fewlabel.blocks import Array
from fewlabel.report.summary import counted
from fewlabel.validation.auto.candidates import Candidate
from fewlabel.validation.blend import Blend, cross_fitted, tempered
from fewlabel.validation.estimates import LEVEL, Scoring
from fewlabel.validation.measures import measure_named
from fewlabel.validation.table import BASELINE, Standings

AUTO = "auto"

_ACCURACY, _BRIER = measure_named("label", "accuracy"), measure_named("label", "brier")
_HELPED = {
    "yes": "The unlabelled rows helped: without them, {:.1%} of held-out labels were right.",
    "no": "The unlabelled rows did not help: without them, {:.1%} of held-out labels were right.",
    "unclear": "These labels cannot show whether the unlabelled rows helped: without them, {:.1%} were right.",
}


@dataclass(frozen=True)
class Verdict:
    facts: dict[str, Any]
    notes: list[str]
    held_out: Array
    """For the entries of the scoring."""

    @staticmethod
    def untested(classes: int) -> "Verdict":
        unknown = {"score": None, "low": 0.0, "high": 1.0, "beats_baseline": False}
        table = [{"method": name, **unknown} for name in (AUTO, BASELINE)]
        note = "No label can be held out, so the accuracy is unknown. Label several rows of each class."
        return Verdict({"table": table, "unlabeled_helped": "unclear"}, [note], np.empty((0, classes)))

    @staticmethod
    def of(
        scoring: Scoring,
        candidates: Sequence[Candidate],
        held_out: Sequence[Array],
        blend: Blend,
        classes: tuple[str, ...],
        has_unlabeled: bool,
    ) -> "Verdict":
        assert scoring.shares is not None
        prior = np.array([candidate.prior for candidate in candidates])
        is_supervised = np.array([candidate.assumption == "none" for candidate in candidates])

        own = cross_fitted(held_out, scoring.truth, scoring.split, prior, blend.factors)
        odds = scoring.shares.odds_against(np.bincount(scoring.truth, minlength=len(classes)))
        plain = list(compress(held_out, is_supervised))
        supervised = cross_fitted(plain, scoring.truth, scoring.split, prior[is_supervised], odds)
        members = {c.name: tempered(v, p) for c, v, p in zip(candidates, held_out, blend.powers, strict=True)}
        standings = Standings.of(scoring, _ACCURACY, {AUTO: own, **members})
        weights = dict(zip(members, blend.weights.tolist(), strict=True))
        table = [entry | {"weight": weights.get(entry["method"])} for entry in standings.entries(AUTO)]
        entry, without = table[0], scoring.estimate(_ACCURACY, supervised).value

        supervised_brier = scoring.estimate(_BRIER, supervised)

        def gain(values: Array) -> int:
            """1 or -1 if the probabilities are shown to be better or worse than the supervised ones."""
            difference = supervised_brier - scoring.estimate(_BRIER, values)
            return int(np.sign(difference.value)) * (scoring.p_value(_BRIER, difference) <= LEVEL)

        helped = "unclear" if has_unlabeled else "no"
        if has_unlabeled and entry["score"] > without + 1e-9 and entry["beats_baseline"] and gain(own) > 0:
            helped = "yes"
        elif has_unlabeled and entry["score"] < without + 0.02:
            misled = [gain(members[c.name]) < 0 for c in candidates if c.assumption != "none"]
            helped = "no" if np.mean(misled) >= 0.5 else helped

        notes = [
            f"Expect about {entry['score']:.1%} of predictions to be right (95% interval {entry['low']:.1%} to "
            f"{entry['high']:.1%}), by {counted(len(scoring.rows), 'held-out label')} and {scoring.shares.wording}."
        ]
        if not entry["beats_baseline"]:
            notes.append(f"That is not shown to beat the {table[-1]['score']:.1%} of always guessing one class.")
        notes += [_HELPED[helped].format(without)] * has_unlabeled
        facts = {"measure": "accuracy", "table": table, "unlabeled_helped": helped, "supervised_score": without}
        facts |= {"scored_rows": len(scoring.rows), "confusions": standings.confusions(AUTO, classes)}
        return Verdict(facts | scoring.shares.facts(classes), notes, own)
