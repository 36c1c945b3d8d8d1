"""What `stream` does with a batch: screen its rows, predict and score them, then learn from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from fewlabel.blocks import Array, Blocks, Dataset
from fewlabel.features.encoding import Encoding
from fewlabel.features.examples import dataset_of
from fewlabel.features.meanings import Meaning
from fewlabel.learners.base import Learner, Model, Prediction, Task
from fewlabel.learners.mixture.clustering import GaussianMixture, cluster_counts
from fewlabel.learners.online import TimedDataset
from fewlabel.pipeline.answers import answer_columns, beside_input
from fewlabel.pipeline.batches import Batch, Taken
from fewlabel.pipeline.trained import TrainedModel
from fewlabel.storable import storable
from fewlabel.streaming.drift import FeatureWatch
from fewlabel.streaming.plan import Plan
from fewlabel.streaming.prequential import Deliver, Scored
from fewlabel.streaming.report import facts_of, progress_of
from fewlabel.streaming.survey import Columns, Surveyed, days_in, surveyed
from fewlabel.streaming.track_record import BlockScores, TrackRecord, for_classes
from fewlabel.streaming.warm_up import WarmUp, fitting_of
from fewlabel.tables.part import Part
from fewlabel.tables.reading import Typing
from fewlabel.tables.schemas import in_schema, packed, stable_schema, unpacked


@storable("stream.memory")
@dataclass(frozen=True)
class LearningMemory:
    """All that a stream knows beside its model."""

    track: TrackRecord = field(default_factory=TrackRecord)
    columns: Columns = field(default_factory=Columns)
    warm_up: WarmUp | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    row_schema: Array | None = None
    """That of the latest rows written, packed."""
    meanings: dict[str, Meaning] = field(default_factory=dict)

    def knowing(self, meanings: Mapping[str, Meaning]) -> "LearningMemory":
        left_out = {name: why for name, why in self.left_out.items() if name not in meanings}
        left_out |= {name: each.why_left_out for name, each in meanings.items() if each.why_left_out}
        return replace(self, left_out=left_out, meanings=self.meanings | dict(meanings))


@dataclass(frozen=True)
class Learning:
    """The `Consumer` that keeps a learner's model current."""

    plan: Plan

    def _resumed(
        self, model: TrainedModel | None, memory: LearningMemory | None
    ) -> tuple[TrainedModel | None, LearningMemory]:
        if memory is not None:
            return model, memory
        if (start := self.plan.start) is None:
            return None, LearningMemory(warm_up=WarmUp())
        return start, LearningMemory(
            TrackRecord(remembered=start.rows_seen), Columns(classes=start.classes, conventions=start.conventions)
        )

    def columns(self, model: TrainedModel | None, memory: LearningMemory | None) -> tuple[Typing, Sequence[str]]:
        plan, (model, memory) = self.plan, self._resumed(model, memory)
        label = [name for name in [plan.taught.values().get("label")] if name]
        text = [*plan.columns.text, *plan.columns.categories]
        if model and memory.warm_up is None:
            measured = set(model.encoding.columns).difference(model.text_columns)
            text += [name for name in (*memory.columns.text, *model.text_columns) if name not in measured]
        typing = Typing(
            [plan.columns.id or "id", *label],
            text + label if plan.format == "csv" else text,
            memory.columns.conventions,
        )
        return typing, model.encoding.columns if model else ()

    def take(self, batch: Batch, model: TrainedModel | None, memory: LearningMemory | None) -> Taken:
        plan, (model, memory) = self.plan, self._resumed(model, memory)
        seen, rejected = surveyed(plan, batch, model.encoding if model else None, memory.columns)
        if seen is None:
            return Taken(model, replace(memory, track=memory.track.after([])[0]), rejected)
        memory = replace(memory, columns=seen.columns)
        if memory.warm_up is None:
            assert model is not None
            assert seen.encoding is not None
            memory, data = memory.knowing(seen.late), self._dataset(seen, seen.encoding.guarded())
            write = self._row_writer(batch, seen, memory.track.rows)
            parameters, track, schema = plan.trainer.step(model.parameters, memory.track, data, write)
            model = self._model(seen, seen.encoding, parameters, model.rows_seen + data.rows)
            return Taken(model, replace(memory, track=track, row_schema=schema), rejected)
        return replace(self._warm_up(batch, seen, model, memory), rejected_rows=rejected)

    def _warm_up(self, batch: Batch, seen: Surveyed, model: TrainedModel | None, memory: LearningMemory) -> Taken:
        """The encoding and the model are fitted anew to all rows so far, since a few rows say little of the columns."""
        assert memory.warm_up is not None
        everything, encoding, meanings, warm_up = memory.warm_up.including(self.plan, seen)
        whole = self._dataset(everything, encoding)
        parameters = memory.warm_up.fitted(self.plan, whole)
        data = self._dataset(seen, seen.encoding or encoding)
        before, write = model.parameters if model else None, self._row_writer(batch, seen, memory.track.rows)
        track, _, schema = self.plan.trainer.predict_and_score(before, memory.track, data, write)
        # Features of one encoding cannot be compared with those of the next.
        track = replace(track, features=FeatureWatch())
        track = replace(track, remembered=track.labeled_rows if self.plan.trainer.is_supervised else track.rows)
        if parameters is not None:
            model = self._model(everything, encoding, parameters, track.rows)
        is_over = parameters is not None and WarmUp.suffices(self.plan, whole)
        return Taken(
            model, LearningMemory(track, seen.columns, None if is_over else warm_up, {}, schema).knowing(meanings)
        )

    def _dataset(self, seen: Surveyed, encoding: Encoding) -> Dataset:
        data, time = dataset_of(seen.table, encoding, seen.targets, self.plan.seed), seen.time
        if time is None:
            return data
        return TimedDataset(**vars(data), times=seen.table.parts.map(lambda part: days_in(part, time)))

    def _model(self, seen: Surveyed, encoding: Encoding, parameters: Model, rows_seen: int) -> TrainedModel:
        model = fitting_of(self.plan).model_of(parameters, seen.table, encoding, seen.columns.classes)
        return replace(model, rows_seen=rows_seen, conventions=seen.columns.conventions)

    def _row_writer(self, batch: Batch, seen: Surveyed, rows_before: int) -> Deliver[Array]:
        """One job that writes the rows with their predictions. It gives their schema, packed."""
        task, output, format, classes = self.plan.task, self.plan.output, self.plan.format, seen.columns.classes
        write, number, learner = batch.row_writer(format), batch.number, self.plan.trainer.learner
        stable = stable_schema(unpacked(seen.columns.schema).schema, seen.columns.verbatim)
        kept, rejects = output.kept(replace(seen.table, schema=stable)), batch.rejects
        stable = pa.schema([stable.field(name) for name in kept], stable.metadata)
        typed = {
            name: each
            for name, each in seen.table.readings.items()
            if name in kept and stable.field(name).type != pa.string()
        }

        def answer(block: tuple[int, tuple[Part, Scored]]) -> tuple[BlockScores, pa.Schema]:
            key, (part, (found, scores)) = block
            prediction = found or _blank(task, learner, len(part))
            if classes is not None:
                prediction = replace(prediction, values=for_classes(prediction.values, len(classes.names)))
            columns, _ = answer_columns(
                task, classes, prediction, None, output.probabilities, output.min_confidence or 0
            )
            if task == "label" and classes is None:
                columns = {"prediction": pa.nulls(len(part), pa.string()), "confidence": columns["confidence"]}
                columns["label_given"] = pa.repeat(False, len(part))
            if found is None:
                columns = {name: _without_nan(values) for name, values in columns.items()}
            part = replace(part, start=rows_before + part.start)
            cells, lost = in_schema(part, stable, keeps_cells=format == "csv")
            rejects.write(f"cells-{key:05}", lost)
            table, _ = beside_input(replace(part, table=cells), kept, columns | {"batch": pa.repeat(number, len(part))})
            write(key, table, typed if format == "csv" else {})
            return scores, pa.schema(stable.field(f.name) if f.name in kept else f for f in table.schema)

        def deliver(scored: Blocks[Scored]) -> tuple[list[BlockScores], Array]:
            answered = seen.table.parts.zip(scored).keyed().collect("predict and score", answer, touches="result")
            return [scores for scores, _ in answered], packed(answered[0][1].remove_metadata().empty_table())

        return deliver

    def report(self, model: TrainedModel | None, memory: LearningMemory | None) -> tuple[str, dict[str, Any]]:
        model, memory = self._resumed(model, memory)
        return facts_of(self.plan, model, memory.track, memory.columns, memory.left_out, memory.meanings)

    def progress(self, memory: LearningMemory) -> str:
        return progress_of(memory.track)


def _blank(task: Task, learner: Learner, rows: int) -> Prediction:
    """No answer, in the same columns as later ones."""
    unknown = np.full(rows, np.nan)
    if task == "regress":
        return Prediction(unknown)
    count = cluster_counts(str(learner.values()["k"]))[0] if task == "cluster" else 1
    return Prediction(np.zeros((rows, count)), {"log_density": unknown} if isinstance(learner, GaussianMixture) else {})


def _without_nan(values: pa.Array) -> pa.Array:
    return (
        pa.array(values.to_numpy(), from_pandas=True)
        if values.type == pa.float64() and not values.null_count
        else values
    )
