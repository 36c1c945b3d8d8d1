"""A table's rows as a stream, in one process."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from fewlabel.blocks import Array, Blocks, Dataset, LocalEngine, Rows, grouped, home_blocks
from fewlabel.blocks.threads import single_threaded_blas
from fewlabel.learners.base import Model
from fewlabel.learners.online import TimedDataset
from fewlabel.streaming.prequential import Scored, Trainer
from fewlabel.streaming.track_record import BlockScores, TrackRecord, for_classes

_ROWS_AT_HAND = 1 << 16
_FIRST = np.zeros(1, np.int64)


@dataclass(frozen=True)
class Replay:
    track: TrackRecord
    values: Array
    """Each row's prediction, in the order of replay. Before there was a model, zeros for classes and else NaN."""
    first_predicted: int
    """The position of the first row that had a model."""


def batches(data: Dataset, order: Array, batch_rows: int) -> Iterator[Rows]:
    """The rows at the addresses `order`, so many at a time. A job must have stored `data.blocks`."""
    step = batch_rows * max(1, _ROWS_AT_HAND // batch_rows)
    for start in range(0, len(order), step):
        wanted = order[start : start + step]
        homes = list(grouped(home_blocks(data.starts, wanted)))
        rows = Rows.concatenate(data.blocks.open(key).take(wanted[at] - data.starts[key]) for key, at in homes)
        if (rows.address != wanted).any():
            rows = rows.take(np.argsort(np.concatenate([at for _, at in homes])))
        yield from (rows.take(slice(at, at + batch_rows)) for at in range(0, len(rows), batch_rows))


def replayed(trainer: Trainer, data: Dataset, stream: Iterable[Rows], times: Array | None = None) -> Replay:
    """Predict, score and learn each batch of `stream`, which holds the rows of `data`. `times` are by address."""
    classes, track, start, first_predicted = len(data.classes), TrackRecord(), 0, data.rows
    values = np.zeros((data.rows, classes)) if classes else np.full(data.rows, np.nan)
    model: Model | None = None
    waiting: list[Rows] = []
    with single_threaded_blas():
        for rows in stream:
            batch = as_dataset(rows, data, times)
            if model is not None:
                model, track, predicted = trainer.step(model, track, batch, _opened)
                values[start : start + len(rows)] = for_classes(predicted, classes) if classes else predicted
            else:
                track, _, _ = trainer.predict_and_score(None, track, batch, _opened)
                # A first fit needs two classes, or a target. Until then, the rows wait.
                waiting.append(rows)
                if np.count_nonzero(track.baselines.totals if classes else track.labeled_rows) > bool(classes):
                    so_far = as_dataset(Rows.concatenate(waiting), data, times)
                    model, track = trainer.learn(None, track, so_far, None)
                    first_predicted, waiting = start + len(rows), []
            start += len(rows)
    return Replay(track, values, first_predicted)


def _opened(blocks: Blocks[Scored]) -> tuple[list[BlockScores], Array]:
    """A batch is one block in this process, which needs no job."""
    prediction, scores = blocks.open(0)
    return [scores], prediction.values if prediction else np.empty(0)


def as_dataset(rows: Rows, whole: Dataset, times: Array | None = None) -> Dataset:
    """Some rows of `whole` as a batch of their own."""
    engine, targets = LocalEngine(partitions=1, threads=1), rows.target[rows.labeled]
    block = Rows(np.arange(len(rows)), rows.features, rows.target, rows.weight)
    counts = np.bincount(targets, minlength=len(whole.classes)).tolist() if whole.classes else ()
    batch = replace(
        whole,
        blocks=Blocks.of(engine, [block]),
        starts=_FIRST,
        rows=len(rows),
        nonzeros=rows.features.nnz if whole.is_sparse else None,
        labeled_rows=len(targets),
        class_counts=tuple(counts),
    )
    return batch if times is None else TimedDataset(**vars(batch), times=Blocks.of(engine, [times[rows.address]]))
