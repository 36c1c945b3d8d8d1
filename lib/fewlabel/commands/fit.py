"""`label`, `cluster` and `regress`: fit a learner, and answer for every row."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from fewlabel.blocks import Dataset
from fewlabel.commands.answers import OutputOptions, write_answers
from fewlabel.commands.catalog import Command, refuse_unknown
from fewlabel.commands.columns import FeatureOptions
from fewlabel.commands.examples import NO_FEATURES, Examples
from fewlabel.commands.result import Result
from fewlabel.commands.run import Run, RunOptions, running
from fewlabel.commands.targets import TARGET_OPTIONS, LabelOptions, TargetOptions
from fewlabel.commands.trained import TrainedModel
from fewlabel.errors import InputError
from fewlabel.learners.base import Fit, Learner, Task
from fewlabel.learners.graph import Edges, Propagation
from fewlabel.learners.registry import DEFAULT_METHODS, learner_named, methods_of
from fewlabel.options import Options, option
from fewlabel.report.summary import counted
from fewlabel.tables.edges import addressed_edges
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.reading import Typing
from fewlabel.tables.table import Table


@dataclass(frozen=True, kw_only=True)
class MethodOption(Options):
    """Method."""

    method: str | None = option(None, "one of the methods below; by default the first", metavar="M")


@dataclass(frozen=True, kw_only=True)
class GraphOption(Options):
    """Your own graph."""

    edges: str | None = option(None, "propagate over this table of `src`, `dst` and perhaps `weight`", metavar="FILE")


def take_label_files(given: dict[str, Any]) -> dict[str, Any]:
    """`labels` as inputs by role. From Python they may be tables, which no option can hold."""
    labels = given.pop("labels", None)
    many = () if labels is None else labels if isinstance(labels, list | tuple) else [labels]
    return {f"labels {number}": each for number, each in enumerate(many)}


def read_taught(run: Run, id: str | None, text: list[str], taught: TargetOptions) -> tuple[Table, list[Table]]:
    """The input and any `--labels` tables."""
    label = [taught.label] if isinstance(taught, LabelOptions) and taught.label else []
    # A label is written to CSV exactly as it was read, even as `4.0`.
    typing = Typing([id or "id", *label], text + label if run.options.format == "csv" else text)
    return run.read("input", typing), [run.read(role, typing) for role in run.sources if role.startswith("labels")]


def finish_fit(
    run: Run, examples: Examples, data: Dataset, fit: Fit, model: TrainedModel, output: OutputOptions, headline: str
) -> Result:
    predictions = fit.predictions or fit.model.predict(data)
    facts = {"method": model.method, "rows": data.rows, "features": data.width, "left_out": examples.left_out}
    if model.task != "cluster":
        facts["labeled_rows"] = data.labeled_rows
    if model.task == "label":
        facts["labels"] = dict(zip(data.classes, data.class_counts, strict=True))
    facts |= {"options": model.options, "iterations": fit.iterations, "converged": fit.converged, **fit.details}
    facts |= write_answers(run, examples.table, model, predictions, output, examples.targets)
    run.notes += [*fit.notes, *examples.notes]
    return run.finish(headline, facts, model)


def _fit(task: Task, data: Any, given: dict[str, Any]) -> Result:
    inputs = {"input": data}
    if task == "label":
        inputs |= take_label_files(given) | {"edges": given.pop("edges", None)}
    has_edges = inputs.get("edges") is not None
    method = MethodOption.pop_from(given).method or ("propagation" if has_edges else DEFAULT_METHODS[task])
    taught, columns, output = (
        TARGET_OPTIONS[task].pop_from(given),
        FeatureOptions.pop_from(given),
        OutputOptions.pop_from(given),
    )
    reading, options, learner = (
        ReadOptions.pop_from(given),
        RunOptions.pop_from(given),
        learner_named(task, method).pop_from(given),
    )
    refuse_unknown(given, f"{task} --method {method}", (type(learner), *_command(task).options))
    if has_edges and not isinstance(learner, Propagation):
        raise InputError(f"--edges needs --method propagation, not {method}.")

    with running(task, options, reading, inputs, (taught, columns, output, learner)) as run:
        table, label_files = read_taught(run, columns.id, [*columns.text, *columns.categories], taught)
        table = table.with_ids(columns.id)
        output.kept(table)
        targets = taught.targets(table, label_files)
        if has_edges:
            examples = Examples.encoded(table, NO_FEATURES, targets, continuing=False)
        else:
            examples = Examples.fitted(table, columns, targets, learner.auto_scale, learner.text_weights == "tfidf")
            examples.refuse_repeated_ids()
        dataset = examples.dataset(options.seed)
        fit = _fit_edges(run, learner, examples, dataset) if has_edges else learner.fit(dataset)
        model = TrainedModel.of(task, method, learner, taught, examples, fit.model)
        return finish_fit(run, examples, dataset, fit, model, output, _headline(task, method, dataset))


def _fit_edges(run: Run, learner: Learner, examples: Examples, data: Dataset) -> Fit:
    assert isinstance(learner, Propagation)
    edges = addressed_edges(run.read("edges", Typing(["src", "dst"])), examples.table, examples.ids)
    run.engine.phase = "fit"
    return learner.fit_edges(data, edges.map(lambda block: Edges(*(column.to_numpy() for column in block.columns))))


def _headline(task: Task, method: str, data: Dataset) -> str:
    rows = counted(data.rows, "row")
    if task == "label":
        classes = counted(len(data.classes), "class", "classes")
        return f"Labelled {rows} from {counted(data.labeled_rows, 'given label')} in {classes}, by {method}."
    if task == "regress":
        return f"Predicted {rows} by {method}, fitted on the {data.labeled_rows:,} that have a target."
    return f"Clustered {rows} by {method}."


def _command(task: Task) -> Command:
    own: dict[Task, tuple[type[Options], ...]] = {
        "label": (LabelOptions, GraphOption),
        "regress": (TARGET_OPTIONS[task],),
    }
    options = (*own.get(task, ()), FeatureOptions, ReadOptions, OutputOptions, RunOptions, MethodOption)
    return Command(partial(_fit, task), ("INPUT",), options, methods_of(task))


LABEL, CLUSTER, REGRESS = _command("label"), _command("cluster"), _command("regress")
