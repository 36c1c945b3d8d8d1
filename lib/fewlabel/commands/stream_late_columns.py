"""Columns that are empty in a stream's first rows. Features are kept for them, since a model's width cannot change."""

from collections.abc import Mapping
from dataclasses import replace

from fewlabel.features.categories import CategoryEncoder, CategoryProfile
from fewlabel.features.encoder import Encoder, Reserved
from fewlabel.features.encoding import Encoding
from fewlabel.features.meanings import EMPTY, Meaning, Profile, is_prose, meaning_as_feature, why_useless
from fewlabel.features.numbers import FILLED, NumberEncoder
from fewlabel.features.plan import FeaturePlan
from fewlabel.learners.online import OpenCategories

TOO_LATE = Meaning("other", why_left_out="it began too late; a stream with a new --out would use it")
_FEATURES_KEPT, _MOST_FOR_ONE = 128, 16


def with_reserves(encoding: Encoding, meanings: Mapping[str, Meaning]) -> Encoding:
    empty = [name for name, meaning in meanings.items() if meaning == EMPTY]
    width = min(max(_FEATURES_KEPT // max(len(empty), 1), 2), _MOST_FOR_ONE)
    return replace(encoding, encoders=(*encoding.encoders, *(Reserved(name, width) for name in empty)))


def late_plan(features: FeaturePlan, encoding: Encoding | None) -> FeaturePlan:
    """For a batch's columns that have features kept for them."""
    reserved = {each.column for each in encoding.encoders if isinstance(each, Reserved)} if encoding else set()
    return replace(features, columns=tuple(name for name in features.columns if name in reserved))


def with_late_columns(
    encoding: Encoding, plan: FeaturePlan, profiles: Mapping[str, Profile]
) -> tuple[Encoding, dict[str, Meaning]]:
    """With encoders for the columns that now have values, and what those mean."""
    encoders, meanings = list(encoding.encoders), dict[str, Meaning]()
    for at, each in enumerate(encoders):
        if not isinstance(each, Reserved) or (profile := profiles.get(name := each.column)) is None:
            continue
        if useless := why_useless(name, profile, False, False):
            meanings |= {} if useless == EMPTY else {name: useless}
        elif not (isinstance(profile, CategoryProfile) and is_prose(profile)) and (
            encoder := _fitting(plan.fitted({name: profile})[name].encoder, each.width)
        ):
            encoders[at], meanings[name] = encoder, meaning_as_feature(profile)
        else:
            meanings[name] = TOO_LATE
    return replace(encoding, encoders=tuple(encoders)), meanings


def _fitting(encoder: Encoder, width: int) -> Encoder | None:
    """Of the reserved width, and such that a blank is all zeros, as it was in the rows already learned."""
    if isinstance(encoder, NumberEncoder):
        return replace(encoder, mean=encoder.shift, marks=(FILLED,), spare=width - 2)
    if isinstance(encoder, CategoryEncoder):
        own = width * 3 // 4
        return OpenCategories(
            encoder.column, tuple(filter(None, encoder.categories))[:own], encoder.scale, own, width - own
        )
    return None
