"""`predict` and `update`: a saved model meets new rows."""

from dataclasses import dataclass, replace
from typing import Any

from fewlabel.commands.answers import OutputOptions, write_answers
from fewlabel.commands.catalog import Command, refuse_unknown
from fewlabel.commands.column_facts import remark_facts
from fewlabel.commands.examples import Examples
from fewlabel.commands.fit import finish_fit, read_taught, take_label_files
from fewlabel.commands.imported import imported_path, predict_imported
from fewlabel.commands.label_next import matched, picked_as_uncertain
from fewlabel.commands.recommend import (
    RECOMMENDER,
    EventOptions,
    ListOptions,
    Recommender,
    ScoringOptions,
    predict_lists,
    recommend,
)
from fewlabel.commands.result import Result
from fewlabel.commands.run import RunOptions, running
from fewlabel.commands.targets import TARGET_OPTIONS, LabelOptions, QuantityOptions, Targets
from fewlabel.commands.trained import TrainedModel
from fewlabel.errors import InputError
from fewlabel.imported.base import ImportOptions
from fewlabel.learners.base import Learner
from fewlabel.options import Options, option
from fewlabel.report.summary import counted
from fewlabel.storage import Location
from fewlabel.store.models import model_folder
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.reading import Typing
from fewlabel.tables.table import Table, find_column, loosely
from fewlabel.validation.auto import Auto
from fewlabel.validation.registry import METHODS


@dataclass(frozen=True, kw_only=True)
class IdOption(Options):
    """Columns."""

    id: str | None = option(None, "the column that names the rows; by default the model's", metavar="COL")

    def applied(self, table: Table, model: TrainedModel) -> Table:
        known = (
            model.id_column and loosely(model.id_column) != "id" and find_column(table.schema.names, model.id_column)
        )
        return table.with_ids(self.id or known or None)


def opened(model: Any) -> tuple[TrainedModel, Location | None]:
    """The model, and its folder if it was given by path."""
    if isinstance(model, TrainedModel):
        return model, None
    folder = model_folder(Location.of(model))
    return TrainedModel.load(folder), folder


def _usable(given: Any) -> tuple[TrainedModel, Location | None]:
    model, folder = opened(given)
    if not (model.encoding.width or isinstance(model, Recommender)):
        raise InputError("This model came from --edges and knows no features. Run `label` on the larger graph.")
    return model, folder


def _predict(saved: Any, data: Any, given: dict[str, Any]) -> Result:
    path = None if isinstance(saved, TrainedModel) else imported_path(saved)
    if not path:
        model, folder = _usable(saved)
        if isinstance(model, Recommender):
            return predict_lists(model, folder, data, given)
    ids, output = IdOption.pop_from(given), OutputOptions.pop_from(given)
    reading, options = ReadOptions.pop_from(given), RunOptions.pop_from(given)
    importing = ImportOptions.pop_from(given) if path else ImportOptions()
    refuse_unknown(given, "predict" if path else "predict with a fewlabel model", _OWN_OPTIONS)
    if path:
        return predict_imported(path, data, ids.id, importing, output, reading, options)
    with running("predict", options, reading, {"input": data}, (ids, output), folder or model) as run:
        exact = [ids.id or model.id_column or "id", model.target_options.get("label") or ""]
        table = ids.applied(run.read("input", Typing(exact, model.text_columns, model.conventions)), model)
        examples = Examples.encoded(table, model.encoding, Targets())
        predictions = model.parameters.predict(examples.dataset(options.seed))
        facts = {"method": model.method, "rows": table.rows, **remark_facts(examples.remarks)}
        facts |= write_answers(run, examples.table, model, predictions, output)[0]
        run.notes += examples.notes
        return run.finish(f"Predicted {counted(table.rows, 'row')} with the {model.method} model.", facts)


def _update(saved: Any, data: Any, given: dict[str, Any]) -> Result:
    model, folder = _usable(saved)
    if isinstance(model, Recommender):
        return recommend(data, given, model, folder)
    inputs = {"input": data, **take_label_files(given)}
    ids, output = IdOption.pop_from(given), OutputOptions.pop_from(given)
    reading, options = ReadOptions.pop_from(given), RunOptions.pop_from(given)
    stated, given = set(given), model.target_options | model.options | given
    taught, learner = TARGET_OPTIONS[model.task].pop_from(given), model.learner.pop_from(given)
    refuse_unknown(given, f"update of a {model.method} model", (type(learner), type(taught), *_OWN_OPTIONS))
    with running("update", options, reading, inputs, (ids, output, taught, learner), folder or model) as run:
        table, label_files = read_taught(run, ids.id or model.id_column, model.text_columns, taught, model.conventions)
        table, label_files = matched(ids.applied(table, model), label_files, taught)
        if isinstance(taught, LabelOptions) and taught.label and not label_files:
            table.column(taught.label, "--label" if "label" in stated else "the model")
        examples = Examples.encoded(table, model.encoding.guarded(), taught.targets(table, label_files, model.classes))
        dataset = examples.dataset(options.seed)
        if isinstance(learner, Auto):
            fit = learner.update(model.parameters, dataset, picked_as_uncertain(table, label_files, examples.targets))
        else:
            fit = learner.update(model.parameters, dataset)
        # A stream's model is of a class of its own, which knows the stream's methods.
        updated = replace(
            type(model).of(model.task, model.method, learner, taught, examples, fit.model),
            encoding=model.encoding,
            min_confidence=model.min_confidence,
            conventions=model.conventions | table.conventions,
            rows_seen=model.rows_seen + table.rows,
        )
        headline = (
            f"Continued the {model.method} model on {counted(table.rows, 'row')}; it has seen {updated.rows_seen:,}."
        )
        return finish_fit(run, examples, dataset, fit, updated, output, headline)


_OWN_OPTIONS = (IdOption, ReadOptions, OutputOptions, RunOptions)
PREDICT = Command(_predict, ("MODEL", "INPUT"), (*_OWN_OPTIONS, ImportOptions, ListOptions))
UPDATE = Command(
    _update,
    ("MODEL", "INPUT"),
    (LabelOptions, QuantityOptions, *_OWN_OPTIONS, EventOptions, ScoringOptions),
    {
        f"{name} (of {task})": learner
        for (task, name), learner in METHODS.items()
        if learner.update is not Learner.update
    }
    | RECOMMENDER,
)
