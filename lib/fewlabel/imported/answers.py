"""From an imported model's outputs to the columns of the result."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit, softmax

from fewlabel.blocks import Array
from fewlabel.blocks.compiled import kernel
from fewlabel.errors import InputError
from fewlabel.imported.base import ImportOptions, Outputs
from fewlabel.tables.part import Part

_ROUNDING = 1e-3


def answer_columns(
    part: Part, outputs: Outputs, options: ImportOptions, probabilities: bool, min_confidence: float | None
) -> dict[str, pa.Array]:
    # A label beside one score, as an outlier detector gives, is not taken for two classes and a probability.
    is_label_with_scores = outputs.predicted is not None and outputs.scores is not None and outputs.scores.shape[1] > 1
    if outputs.classes is None and not options.classes and not is_label_with_scores:
        if probabilities or min_confidence or options.logits:
            raise InputError("The model does not say that it classifies. If it does, name its classes with --classes.")
        return {"prediction": _raw(outputs.scores) if outputs.predicted is None else outputs.predicted}

    scores = None if outputs.scores is None else _class_scores(outputs.scores, options.logits)
    count = len(options.classes) if scores is None else scores.shape[1]
    own = pa.array(np.arange(count)) if outputs.classes is None else outputs.classes
    if options.classes and len(options.classes) != len(own):
        raise InputError(f"--classes gives {len(options.classes):,} names, and the model has {len(own):,} classes.")
    place = np.full(len(part), -1) if outputs.predicted is None else _positions(outputs.predicted, own)
    if options.classes and outputs.predicted is not None and np.count_nonzero(place < 0) > outputs.predicted.null_count:
        raise InputError("The model predicts values that are no class numbers, so --classes cannot name them.")
    if scores is not None:
        confidence, likeliest = np.empty(len(part)), np.empty(len(part) if outputs.predicted is None else 0, np.int64)
        _weigh(scores, place, confidence, likeliest)
        if outputs.predicted is None:
            _refuse_margins(part, scores, likeliest)
            place = likeliest
    names, predicted = pa.array(options.classes) if options.classes else own, outputs.predicted
    if options.classes or predicted is None:
        predicted = names.take(pa.array(place, mask=place < 0))
    if scores is None:
        if probabilities or min_confidence:
            raise InputError("The model gives no probabilities. Leave out --probabilities and --min-confidence.")
        return {"prediction": predicted}

    if min_confidence:
        predicted = pc.if_else(pa.array(confidence >= min_confidence), predicted, pa.scalar(None, predicted.type))
    columns = {"prediction": predicted, "confidence": _with_nulls(confidence)}
    if probabilities:
        for name, each in zip(names.to_pylist(), scores.T, strict=True):
            columns[f"probability_{name}"] = _with_nulls(np.where(np.isnan(confidence), np.nan, each.clip(0, 1)))
    return columns


def _raw(scores: Array | None) -> pa.Array:
    """A number for each row, or a list of them."""
    assert scores is not None
    values = _with_nulls(scores.ravel())
    return values if scores.shape[1] == 1 else pa.FixedSizeListArray.from_arrays(values, scores.shape[1])


def _with_nulls(values: Array) -> pa.Array:
    gaps = np.isnan(values)
    return pa.array(values.astype(np.float64, copy=False), mask=gaps if gaps.any() else None)


def _positions(predicted: pa.Array, classes: pa.Array) -> Array:
    """-1 for a value that is none of the classes."""
    if predicted.type == pa.int64() and not predicted.null_count and classes.to_pylist() == list(range(len(classes))):
        numbers: Array = predicted.to_numpy()
        if numbers.view(np.uint64).max() < len(classes):
            return numbers
    if predicted.type != classes.type:
        predicted, classes = predicted.cast(pa.string()), classes.cast(pa.string())
    found: Array = pc.index_in(predicted, classes).fill_null(-1).to_numpy().astype(np.int64)
    return found


def _class_scores(scores: Array, are_logits: bool) -> Array:
    """Rows by classes."""
    scores = np.ascontiguousarray(scores, np.promote_types(scores.dtype, np.float32))
    if are_logits:
        scores = expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)
    return np.column_stack([1 - scores, scores]) if scores.shape[1] == 1 else scores


@kernel(writes=("confidence", "likeliest"))
def _weigh(scores: Array, place: Array, confidence: Array, likeliest: Array) -> None:
    """Each row's score at its `place`, or else its highest; and, if there is room, where the highest is.

    They are NaN and -1 for a row whose scores are no probabilities, as an SVM's margins are not.
    """
    for row in range(len(scores)):
        total, least = 0.0, 0.0
        for kind in range(scores.shape[1]):
            total += scores[row, kind]
            least = min(least, scores[row, kind])
        best = place[row] if 0 <= place[row] < scores.shape[1] else -1
        if best < 0:
            best = 0
            for kind in range(1, scores.shape[1]):
                best = kind if scores[row, kind] > scores[row, best] else best
        is_proper = abs(total - 1) <= _ROUNDING and least >= -_ROUNDING
        confidence[row] = min(max(scores[row, best], 0.0), 1.0) if is_proper else np.nan
        if len(likeliest):
            likeliest[row] = best if is_proper else -1


def _refuse_margins(part: Part, scores: Array, likeliest: Array) -> None:
    """Rows without any score are left unanswered."""
    unanswered = np.flatnonzero(likeliest < 0)
    if len(wrong := unanswered[~np.isnan(scores[unanswered].sum(axis=1))]):
        raise InputError(
            f"{part.place(int(wrong[0]))}: the model's scores are not probabilities. If they are logits, give "
            "--logits; to get them as they are, leave out --classes."
        )
