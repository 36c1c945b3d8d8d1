"""`label`, `cluster` and `regress`: fit a learner, and answer for every row."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fewlabel.blocks import Dataset
from fewlabel.commands.answers import OutputOptions, write_answers
from fewlabel.commands.catalog import Command, refuse_unknown
from fewlabel.commands.columns import FeatureOptions
from fewlabel.commands.examples import NO_FEATURES, Examples
from fewlabel.commands.findings import advice_facts
from fewlabel.commands.label_next import FILE_NAME, as_written, matched, picked_as_uncertain
from fewlabel.commands.methods import MethodOption, TuneOptions, chosen_method
from fewlabel.commands.regression_errors import held_out_facts
from fewlabel.commands.result import Result
from fewlabel.commands.run import Run, RunOptions, running
from fewlabel.commands.targets import TARGET_OPTIONS, LabelOptions, TargetOptions, Targets
from fewlabel.commands.trained import TrainedModel
from fewlabel.errors import InputError
from fewlabel.learners.base import Fit, HoldsLabelsOut, Learner, Task
from fewlabel.learners.graph import Edges, Propagation
from fewlabel.options import Options, option
from fewlabel.report.summary import counted
from fewlabel.tables.edges import addressed_edges
from fewlabel.tables.options import ReadOptions
from fewlabel.tables.reading import Typing
from fewlabel.tables.table import OUR_ID, Table
from fewlabel.validation.auto import AdvisedFit
from fewlabel.validation.held_out_errors import on_folds
from fewlabel.validation.registry import methods_of
from fewlabel.validation.tuning import Tuned


@dataclass(frozen=True, kw_only=True)
class GraphOption(Options):
    """Your own graph."""

    edges: str | None = option(None, "propagate over this table of `src`, `dst` and perhaps `weight`", metavar="FILE")


def take_label_files(given: dict[str, Any]) -> dict[str, Any]:
    """`labels` as inputs by role. From Python they may be tables, which no option can hold."""
    labels = given.pop("labels", None)
    many = () if labels is None else labels if isinstance(labels, list | tuple) else [labels]
    return {f"labels {number}": each for number, each in enumerate(many)}


def read_taught(
    run: Run, id: str | None, text: list[str], taught: TargetOptions, conventions: dict[str, str] | None = None
) -> tuple[Table, list[Table]]:
    """The input and any `--labels` tables."""
    label = [taught.label] if isinstance(taught, LabelOptions) and taught.label else []
    # A label is written to CSV exactly as it was read, even as `4.0`.
    typing = Typing([id or "id", OUR_ID, *label], text + label if run.options.format == "csv" else text, conventions)
    roles = [role for role in run.sources if role.startswith("labels")]
    return run.read("input", typing), [as_written(_for_labels(run, role).read(role, typing)) for role in roles]


def read_for_fit(
    run: Run, columns: FeatureOptions, taught: TargetOptions, output: OutputOptions
) -> tuple[Table, list[Table], Targets]:
    """The input with its ids, any `--labels` tables, and its targets. A wrong `--keep` is refused before any fit."""
    table, label_files = read_taught(run, columns.id, [*columns.text, *columns.categories], taught)
    table, label_files = matched(table.with_ids(columns.id), label_files, taught)
    output.kept(table)
    return table, label_files, taught.targets(table, label_files)


def _for_labels(run: Run, role: str) -> Run:
    """Our own sheet has a header, whatever the input has."""
    is_ours = all(file.location.name.startswith(FILE_NAME.removesuffix(".csv")) for file in run.sources[role].files)
    return replace(run, reading=replace(run.reading, header=True)) if is_ours else run


def finish_fit(
    run: Run, examples: Examples, data: Dataset, fit: Fit, model: TrainedModel, output: OutputOptions, headline: str
) -> Result:
    predictions = fit.predictions or fit.model.predict(data)
    facts = {"method": model.method, "rows": data.rows, **examples.facts}
    if model.task != "cluster":
        facts["labeled_rows"] = data.labeled_rows
    if model.task == "label":
        facts["labels"] = dict(zip(data.classes, data.class_counts, strict=True))
    facts |= {"options": model.options, "iterations": fit.iterations, "converged": fit.converged, **fit.details}
    if output.min_confidence is not None:
        model = replace(model, min_confidence=output.min_confidence)
    advice = fit.advice if isinstance(fit, AdvisedFit) else None
    wanted = np.concatenate([advice.address, advice.suspects.address]) if advice else None
    mapped = data if run.folder is not None and model.task != "regress" and data.width > 0 else None
    found, excerpt = write_answers(run, examples.table, model, predictions, output, examples.targets, wanted, mapped)
    facts |= found
    if run.command == "regress":
        errors, leading = held_out_facts(fit.held_out, data.labeled_rows, found["in_sample"])
        facts |= errors
        run.notes[:0] = leading
    run.notes += [*fit.notes, *examples.notes]
    if excerpt and advice:
        facts |= advice_facts(run, advice, excerpt, examples, output)
    return run.finish(headline, facts, model)


def _fit(task: Task, data: Any, given: dict[str, Any]) -> Result:
    inputs = {"input": data}
    if task == "label":
        inputs |= take_label_files(given) | {"edges": given.pop("edges", None)}
    has_edges = inputs.get("edges") is not None
    if has_edges and given.get("method") is None:
        given["method"] = "propagation"
    taught, columns = TARGET_OPTIONS[task].pop_from(given), FeatureOptions.pop_from(given)
    output, reading, options = OutputOptions.pop_from(given), ReadOptions.pop_from(given), RunOptions.pop_from(given)
    tuning = TuneOptions() if task == "cluster" else TuneOptions.taken_from(given)
    method, learner, notes = chosen_method(task, given, tuning.space)
    refuse_unknown(given, f"{task} --method {method}", (type(learner), *_command(task).options))
    learner = tuning.applied({method: learner})[method]
    if task == "regress" and output.min_confidence is not None:
        raise InputError("regress gives no confidence, so it has no option --min-confidence.")
    if has_edges and not isinstance(learner, Propagation):
        raise InputError("--edges needs --method propagation, without --tune.")

    with running(task, options, reading, inputs, (taught, columns, output, learner)) as run:
        run.notes += notes
        table, label_files, targets = read_for_fit(run, columns, taught, output)
        if has_edges:
            examples = Examples.encoded(table, NO_FEATURES, targets, continuing=False)
        else:
            examples = Examples.fitted(table, columns, targets, learner.auto_scale, learner.text_weights == "tfidf")
        dataset = examples.dataset(options.seed)
        if isinstance(learner, HoldsLabelsOut):
            fit = learner.fit(dataset, picked_as_uncertain(table, label_files, targets))
        else:
            fit = _fit_edges(run, learner, examples, dataset) if has_edges else learner.fit_for_scoring(dataset)
        if task == "regress" and fit.held_out is None:
            fit = replace(fit, held_out=on_folds(learner, dataset))
        if isinstance(learner, Tuned):
            learner = replace(learner.learner, **fit.details["tuned"])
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
        "label": (LabelOptions, GraphOption, TuneOptions),
        "regress": (TARGET_OPTIONS[task], TuneOptions),
    }
    options = (*own.get(task, ()), FeatureOptions, ReadOptions, OutputOptions, RunOptions, MethodOption)
    return Command(partial(_fit, task), ("INPUT",), options, methods_of(task))


LABEL, CLUSTER, REGRESS = _command("label"), _command("cluster"), _command("regress")
