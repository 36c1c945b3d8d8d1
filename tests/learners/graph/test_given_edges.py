import numpy as np
import pytest

from fewlabel.blocks import Blocks, Dataset
from fewlabel.errors import InputError
from fewlabel.learners.graph import Edges, Propagation
from fewlabel.storage import Location

SOLVERS = pytest.mark.parametrize("solver", ["direct", "cg", "iterate"])


def fit_edges(engine, target, source, destination, weight=None, blocks=3, **options):
    data = Dataset.from_arrays(engine, np.empty((len(target), 0)), np.array(target), block_rows=len(target) // 2)
    edges = Edges(np.array(source), np.array(destination), np.ones(len(source)) if weight is None else np.array(weight))
    in_blocks = Blocks.of(engine, (edges.take(slice(start, None, blocks)) for start in range(blocks)))
    return Propagation(**options).fit_edges(data, in_blocks), data


def fit_chain(engine, **options):
    return fit_edges(engine, [0, *[-1] * 1998, 1], np.arange(1999), np.arange(1, 2000), **options)[0]


@SOLVERS
@pytest.mark.parametrize("form", ["spreading", "harmonic", "poisson"])
def test_nodes_that_no_label_reaches_abstain(hostile, gathered, solver, form):
    fit, _ = fit_edges(hostile, [0, -1, 1, -1, -1, -1], [0, 1, 3], [1, 2, 4], solver=solver, form=form, max_iter=4)
    found = gathered(fit.predictions)
    assert found[[0, 2]].argmax(axis=1).tolist() == [0, 1]
    assert found.sum(axis=1) == pytest.approx([1, 1, 1, 0, 0, 0])


@pytest.mark.parametrize("solver", ["direct", "cg"])
@pytest.mark.parametrize("unit", [1, 1e-40, 1e40])
def test_the_heavier_edge_wins_and_loops_and_zero_weights_do_nothing(engine, gathered, solver, unit):
    source, destination, weight = [0, 1, 2, 0, 1, 4], [1, 2, 3, 3, 1, 0], unit * np.array([9, 1, 9, 1, 500, 0])
    fit, _ = fit_edges(engine, [0, -1, 1, -1, -1], source, destination, weight, solver=solver)
    found = gathered(fit.predictions)
    assert found[:4].argmax(axis=1).tolist() == [0, 0, 1, 1]
    assert not found[4].any()


@SOLVERS
def test_without_edges_only_the_labelled_nodes_have_a_class(engine, gathered, solver):
    fit, _ = fit_edges(engine, [0, 1, -1], [], [], blocks=0, solver=solver)
    assert gathered(fit.predictions).tolist() == [[1, 0], [0, 1], [0, 0]]


@pytest.mark.parametrize(
    "options", [{}, {"form": "harmonic"}, {"solver": "cg"}, {"solver": "iterate", "max_iter": 20}], ids=str
)
def test_a_long_chain_is_split_in_the_middle(engine, gathered, options):
    found = gathered(fit_chain(engine, **options).predictions)
    assert found.any(axis=1).all()
    assert not found[:990].argmax(axis=1).any()
    assert found[1010:].argmax(axis=1).all()


def test_three_hundred_rounds_on_spark_finish_right(spark, tmp_path, gathered):
    from fewlabel_spark.engine import SparkEngine

    fit = fit_chain(SparkEngine(spark, Location.of(tmp_path), partitions=1), solver="iterate", max_iter=300, tol=0)
    assert fit.iterations == 300
    assert gathered(fit.predictions).argmax(axis=1).tolist() == [0] * 1000 + [1] * 1000


def test_the_model_says_why_it_cannot_predict(engine):
    fit, data = fit_edges(engine, [0, 1], [0], [1])
    with pytest.raises(InputError, match="fitted with --edges"):
        fit.model.predict(data)
