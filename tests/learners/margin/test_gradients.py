from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from fewlabel.blocks import Rows
from fewlabel.learners.margin.losses import Hinge, HuberLoss, LogLoss, SquaredLoss
from fewlabel.learners.margin.objective import Objective, add
from fewlabel.learners.margin.quadratic import Quadratic, QuarticCorrection
from fewlabel.learners.margin.sgd import hinge_steps
from fewlabel.learners.margin.spread import Spread
from fewlabel.learners.mlp.network import Network

layouts = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
SMOOTH = [
    (LogLoss(), 1, [0, 1]),
    (LogLoss(), 3, [0, 1, 2]),
    (Hinge(0.7), 3, [-1, 0, 1, 2]),
    (SquaredLoss(), 1, [0.5, 3]),
]
LOSSES = [*SMOOTH, (Hinge(0.7), 1, [-1, 0, 1]), (HuberLoss(0.8), 1, [0.5, -2.0, 3.0])]


def some_rows(layout, targets, random):
    features = random.normal(1, 1, (40, 4)) * (random.random((40, 4)) < [1, 0.7, 0.3, 0.1])
    return Rows(np.arange(40), layout(features), random.choice(targets, 40), random.uniform(0.5, 2, 40))


def differences(function, point):
    steps = 1e-6 * np.eye(point.size).reshape(-1, *point.shape)
    return np.array([np.ravel(function(point + step) - function(point - step)) / 2e-6 for step in steps])


@layouts
@pytest.mark.parametrize(("loss", "outputs", "targets"), LOSSES)
def test_linear_gradients_match_finite_differences(layout, loss, outputs, targets):
    random = np.random.default_rng(0)
    rows, (point, earlier, slope) = some_rows(layout, targets, random), random.normal(size=(3, outputs, 5))
    memory = Quadratic(earlier, 2.0, slope, np.cov(random.normal(size=(point.size, 30))))
    objective = Objective(
        loss=loss,
        center=random.normal(size=4),
        ridge=random.random(5),
        memory=memory,
        correction=QuarticCorrection(point + slope, slope / 5, 3.0),
    )

    def evaluate(at):
        return add(objective.losses(rows)(at), objective.penalty(at))

    assert evaluate(point)[1].ravel() == pytest.approx(differences(lambda at: evaluate(at)[0], point).ravel(), abs=1e-5)


@layouts
@pytest.mark.parametrize(("loss", "outputs", "targets"), SMOOTH)
def test_hessians_match_finite_differences(layout, loss, outputs, targets):
    random = np.random.default_rng(1)
    rows, point = some_rows(layout, targets, random), random.normal(size=(outputs, 5))
    objective = Objective(loss=loss, center=random.normal(size=4), ridge=np.zeros(5))
    expected = differences(lambda at: objective.losses(rows)(at)[1], point)
    assert objective.hessian(rows, point, whole=True) == pytest.approx(expected, abs=1e-5)
    assert objective.hessian(rows, point, whole=False) == pytest.approx(expected.diagonal(), abs=1e-5)


@layouts
@pytest.mark.parametrize(("loss", "outputs", "targets"), [(LogLoss(), 3, [0, 1, 2]), (SquaredLoss(), 1, [0.5, 3])])
def test_backpropagation_matches_finite_differences(layout, loss, outputs, targets):
    random = np.random.default_rng(2)
    rows = some_rows(layout, targets, random)
    network = Network.initial(random.normal(size=4), random.uniform(1, 3, 4), (5, 3, outputs), random)
    for number, gradient in enumerate(network.gradients(loss, rows)[1]):

        def value(layer, number=number):
            layers = (*network.layers[:number], layer, *network.layers[number + 1 :])
            return loss(replace(network, layers=layers).scores(rows.features), rows.target)[0] @ rows.weight

        assert gradient.ravel() == pytest.approx(differences(value, network.layers[number]).ravel(), abs=1e-5)


@layouts
@pytest.mark.parametrize(("outputs", "targets"), [(1, [-1, 0, 1]), (3, [-1, 0, 1, 2])])
def test_compiled_steps_follow_the_exact_hinge_downhill(layout, outputs, targets):
    random = np.random.default_rng(3)
    rows, center, start = some_rows(layout, targets, random), random.normal(size=4), random.normal(size=(outputs, 5))
    visits, centred = random.integers(40, size=150), sparse.csr_array(rows.features).toarray() - center
    expected = start[:, :-1]
    for row in visits:

        def loss(slopes, row=row):
            return Hinge.exact((slopes @ centred[row] + start[:, -1])[:, None], rows.target[[row]])

        # A decay this strong also drives the kernel's running scale below its limit.
        expected = 0.6 * expected - 0.3 * differences(loss, 0.6 * expected).reshape(outputs, 4)
    schedule = np.tile([0.6, 0.3, 0], (150, 1))
    found = hinge_steps(start[:, :-1], start[:, -1].copy(), center, rows, visits, schedule)
    assert found == pytest.approx(expected, abs=1e-6)


def test_a_recentred_memory_gives_the_same_model_the_same_value():
    random = np.random.default_rng(4)
    (point, slope, model), shift = random.normal(size=(3, 3, 5)), random.normal(size=4)
    memory = Quadratic(point, 1.0, slope, np.cov(random.normal(size=(15, 40))))
    moved = np.column_stack([model[:, :-1], model[:, -1] + model[:, :-1] @ shift])
    assert memory.recentered(shift)(moved)[0] == pytest.approx(memory(model)[0])


@layouts
def test_merged_spreads_are_the_weighted_moments_and_a_constant_does_not_vary(layout):
    rows = some_rows(np.asarray, [0], np.random.default_rng(5))
    features = np.column_stack([rows.features + np.array([1e9, 0, 0, 0]), np.full(40, 0.1)])
    rows = replace(rows, features=layout(features))
    spread = Spread.of(rows.take(slice(15))).merge(Spread.of(rows.take(slice(15, None))))
    assert spread.variance == pytest.approx(np.cov(features.T, aweights=rows.weight, ddof=0).diagonal(), rel=1e-6)
    assert spread.varies().tolist() == [True, True, True, True, False]
