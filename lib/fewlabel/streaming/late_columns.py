"""Columns that are empty in a stream's first rows. Features are kept for them, since a model's width cannot change."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from fewlabel.features.categories import CategoryEncoder, CategoryProfile
from fewlabel.features.encoder import Encoder, Reserved
from fewlabel.features.encoding import Encoding
from fewlabel.features.meanings import EMPTY, Meaning, Profile, is_prose, meaning_as_feature, why_useless
from fewlabel.features.numbers import FILLED, NumberEncoder
from fewlabel.features.plan import FeaturePlan
from fewlabel.learners.online import OpenCategories
from fewlabel.tables.table import loosely

TOO_LATE = Meaning("other", why_left_out="it began too late; a stream with a new --out would use it")
_FEATURES_KEPT, _MOST_FOR_ONE = 128, 16
_FOR_ANY, _UNNAMED_RESERVES = Reserved("", 4), 3


def with_reserves(encoding: Encoding, meanings: Mapping[str, Meaning], omits_gaps: bool) -> Encoding:
    """With `omits_gaps`, a column that has been empty has not even shown its name."""
    empty = [name for name, meaning in meanings.items() if meaning == EMPTY]
    width = min(max(_FEATURES_KEPT // max(len(empty), 1), 2), _MOST_FOR_ONE)
    reserves = [Reserved(name, width) for name in empty] + [_FOR_ANY] * (_UNNAMED_RESERVES * omits_gaps)
    return replace(encoding, encoders=(*encoding.encoders, *reserves))


def late_plan(features: FeaturePlan, encoding: Encoding | None, earlier: pa.Schema) -> FeaturePlan:
    """For a batch's columns that have features kept for them, or have had no value before."""
    if encoding is None or not earlier.names:
        return replace(features, columns=())
    settled = {field.name for field in earlier if not pa.types.is_null(field.type)}
    settled = {*map(loosely, (*settled, *encoding.columns))}
    settled -= {loosely(each.column) for each in encoding.encoders if isinstance(each, Reserved)}
    return replace(features, columns=tuple(name for name in features.columns if loosely(name) not in settled))


def with_late_columns(
    encoding: Encoding, plan: FeaturePlan, profiles: Mapping[str, Profile]
) -> tuple[Encoding, dict[str, Meaning]]:
    """With encoders for the columns that now have values, and what those mean."""
    encoders, meanings = list(encoding.encoders), dict[str, Meaning]()
    for name, profile in profiles.items():
        if useless := why_useless(name, profile, False, False):
            meanings |= {} if useless == EMPTY else {name: useless}
            continue
        reserves = {loosely(each.column): at for at, each in enumerate(encoders) if isinstance(each, Reserved)}
        at, meanings[name] = reserves.get(loosely(name), reserves.get(_FOR_ANY.column)), TOO_LATE
        if at is None or (isinstance(profile, CategoryProfile) and is_prose(profile)):
            continue
        if encoder := _fitting(plan.fitted({name: profile})[name].encoder, encoders[at].width):
            encoders[at], meanings[name] = encoder, meaning_as_feature(profile)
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
