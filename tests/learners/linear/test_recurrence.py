import numpy as np
import pytest
from scipy.sparse.linalg import lsqr

from fewlabel.learners.linear.recurrence import Stop, StoppingRules, solve
from fewlabel.learners.steps import Steps
from support.least_squares import conditioned

SCIPY_REASONS = [Stop.EXACT, Stop.RESIDUAL, Stop.OPTIMAL, Stop.CONDITION, Stop.PRECISION, Stop.PRECISION, None]


class InMemory:
    def __init__(self, matrix, target):
        self.matrix, self.u = matrix, target

    def start(self):
        return np.linalg.norm(self.u), self.matrix.T @ self.u

    def step(self, v, carry):
        self.u = self.matrix @ v - carry * self.u
        return self.start()


@pytest.mark.parametrize(
    ("signal", "noise", "tol", "max_condition", "reason"),
    [
        (0, 0, 1e-6, 1e8, Stop.EXACT),
        (1, 0, 1e-6, 1e8, Stop.RESIDUAL),
        (1, 1, 1e-6, 1e8, Stop.OPTIMAL),
        (1, 1, 1e-6, 5, Stop.CONDITION),
        (1, 1, 0, 1e8, Stop.PRECISION),
    ],
)
def test_stops_when_and_why_scipy_does(engine, signal, noise, tol, max_condition, reason):
    matrix, truth = conditioned(300, 100, 2)
    target = signal * matrix @ truth + noise * np.random.default_rng(1).standard_normal(300)
    steps = Steps(engine, 200, tol)
    last, stop = solve(InMemory(matrix, target), steps, StoppingRules(np.linalg.norm(target), tol, max_condition))
    x, scipy_reason, iterations, *_ = lsqr(matrix, target, atol=tol, btol=tol, conlim=max_condition)
    assert stop == SCIPY_REASONS[scipy_reason] == reason
    assert steps.taken == iterations
    np.testing.assert_allclose(last.x, x, atol=1e-10)


def test_an_exact_step_ends_the_recurrence_without_dividing_by_zero(engine):
    products = InMemory(np.eye(2), np.array([2.0, 0.0]))
    last, stop = solve(products, Steps(engine, 9, 0), StoppingRules(2, 0, 1e8))
    assert (last.x.tolist(), stop) == ([2, 0], Stop.RESIDUAL)
