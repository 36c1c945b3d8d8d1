"""From an imported model's outputs to the columns of the result."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import expit, softmax

from fewlabel.blocks import Array
from fewlabel.errors import InputError
from fewlabel.features.part import Part
from fewlabel.imported.base import ImportOptions, Outputs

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

    chances = None if outputs.scores is None else _chances(part, outputs, options)
    count = len(options.classes) if chances is None else chances.shape[1]
    own = pa.array(np.arange(count)) if outputs.classes is None else outputs.classes
    if options.classes and len(options.classes) != len(own):
        raise InputError(f"--classes gives {len(options.classes):,} names, and the model has {len(own):,} classes.")
    if outputs.predicted is None:
        assert chances is not None
        choice = pa.array(chances.argmax(axis=1), mask=np.isnan(chances[:, 0]))
    else:
        choice = _positions(outputs.predicted, own)
    names = pa.array(options.classes) if options.classes else own
    if options.classes and outputs.predicted is not None and choice.null_count > outputs.predicted.null_count:
        raise InputError("The model predicts values that are no class numbers, so --classes cannot name them.")
    predicted = names.take(choice) if options.classes or outputs.predicted is None else outputs.predicted
    if chances is None:
        if probabilities or min_confidence:
            raise InputError("The model gives no probabilities. Leave out --probabilities and --min-confidence.")
        return {"prediction": predicted}

    place = choice.fill_null(-1).to_numpy()
    confidence = chances.take(np.arange(0, chances.size, count) + place)
    if choice.null_count:
        confidence[place < 0] = chances[place < 0].max(axis=1)
    if min_confidence:
        predicted = pc.if_else(pa.array(confidence >= min_confidence), predicted, pa.scalar(None, predicted.type))
    columns = {"prediction": predicted, "confidence": _with_nulls(confidence)}
    if probabilities:
        columns |= {
            f"probability_{name}": _with_nulls(each) for name, each in zip(names.to_pylist(), chances.T, strict=True)
        }
    return columns


def _raw(scores: Array | None) -> pa.Array:
    """A number for each row, or a list of them."""
    assert scores is not None
    values = _with_nulls(scores.ravel())
    return values if scores.shape[1] == 1 else pa.FixedSizeListArray.from_arrays(values, scores.shape[1])


def _with_nulls(values: Array) -> pa.Array:
    gaps = np.isnan(values)
    return pa.array(values.astype(np.float64), mask=gaps if gaps.any() else None)


def _positions(predicted: pa.Array, classes: pa.Array) -> pa.Array:
    if predicted.type != classes.type:
        predicted, classes = predicted.cast(pa.string()), classes.cast(pa.string())
    return pc.index_in(predicted, classes)


def _chances(part: Part, outputs: Outputs, options: ImportOptions) -> Array:
    """Rows by classes; NaN in a row whose scores are no probabilities, as an SVM's margins are not."""
    assert outputs.scores is not None
    scores = outputs.scores.astype(np.promote_types(outputs.scores.dtype, np.float32))
    if options.logits:
        scores = expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)
    if scores.shape[1] == 1:
        scores = np.column_stack([1 - scores, scores])
    # Reducing along a short last axis is several times slower than a product.
    total = scores @ np.ones(scores.shape[1], scores.dtype)
    is_proper = np.abs(total - 1) <= _ROUNDING
    is_proper[np.flatnonzero(scores < -_ROUNDING) // scores.shape[1]] = False
    if outputs.predicted is None and (wrong := ~is_proper & ~np.isnan(total)).any():
        raise InputError(
            f"{part.place(int(wrong.argmax()))}: the model's scores are not probabilities. If they are logits, give "
            "--logits; to get them as they are, leave out --classes."
        )
    scores[np.flatnonzero(~is_proper)] = np.nan
    return scores.clip(0, 1, out=scores)
