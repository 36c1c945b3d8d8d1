"""LSQR's recurrence and stopping rules (Paige and Saunders, 1982). It sees the matrix only through `Products`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import Enum
from math import hypot
from typing import Protocol

import numpy as np
from scipy.linalg import norm

from fewlabel.blocks import Array
from fewlabel.learners.steps import Steps

EPSILON = float(np.finfo(np.float64).eps)


class Products(Protocol):
    """Holds Golub-Kahan's long vector u, never normalised. Each method replaces u, and returns |u| and A'u."""

    def start(self) -> tuple[float, Array]:
        """u = b"""

    def step(self, v: Array, carry: float) -> tuple[float, Array]:
        """u = A v - carry u"""


class Stop(Enum):
    EXACT = "the starting point is the solution"
    RESIDUAL = "the residual is zero to within --tol"
    OPTIMAL = "the residual is least to within --tol"
    PRECISION = "the solution is as accurate as float64 allows"
    CONDITION = "the condition estimate reached --max-condition"
    ITERATIONS = "it reached --max-iter"

    @property
    def converged(self) -> bool:
        return self not in (Stop.CONDITION, Stop.ITERATIONS)


@dataclass(frozen=True)
class Iterate:
    """x, with the recurrence's estimates of |r|, A'r, and A's Frobenius norm and condition."""

    x: Array
    residual_norm: float
    gradient: Array
    matrix_norm: float = 0.0
    condition: float = 1.0


def _bidiagonalisation(products: Products) -> Iterator[tuple[float, float, Array]]:
    """Golub and Kahan's beta, alpha and v, for one call of `products` each."""
    beta, product = products.start()
    alpha, v = _normalised(product / (beta or 1))
    yield beta, alpha, v
    while alpha and beta:
        beta, product = products.step(v, alpha / beta)
        alpha, v = _normalised(product / (beta or 1) - beta * v)
        yield beta, alpha, v


def iterates(products: Products) -> Iterator[Iterate]:
    """Zero, then each approximation to the x that minimises |A x - b|, for one call of `products` each."""
    steps = _bidiagonalisation(products)
    beta, alpha, v = next(steps)
    x, direction = np.zeros_like(v), v
    rho_bar, phi_bar = alpha, beta
    matrix_norm = inverse_norm = 0.0
    yield Iterate(x, beta, beta * alpha * v)
    for beta, next_alpha, v in steps:
        matrix_norm, alpha = hypot(matrix_norm, alpha, beta), next_alpha
        rho = hypot(rho_bar, beta)
        cosine, sine = rho_bar / rho, beta / rho
        x = x + cosine * phi_bar / rho * direction
        inverse_norm = hypot(inverse_norm, norm(direction) / rho)
        direction = v - sine * alpha / rho * direction
        rho_bar, phi_bar = -cosine * alpha, sine * phi_bar
        yield Iterate(x, phi_bar, phi_bar * rho_bar * v, matrix_norm, matrix_norm * inverse_norm)


def damped_iterates(products: Products, damps: Array, image: Callable[[Array], Array]) -> Iterator[tuple[Array, Array]]:
    """The iterates for several dampings at once, which cost no more products than those for one.

    Yields, for each damping, a linear `image` of its x, and at most what share of its objective is left to gain.
    """
    steps, damp = _bidiagonalisation(products), damps[:, None]
    beta, alpha, v = next(steps)
    direction = np.tile(image(v), (len(damp), 1))
    x, rho_bar, phi_bar, of_damping = 0 * direction, alpha + 0 * damp, beta + 0 * damp, 0 * damp
    yield x, np.square(alpha / damps)
    for beta, alpha, v in steps:
        rho_damped = np.hypot(rho_bar, damp)
        of_damping, phi_bar = of_damping + (damp / rho_damped * phi_bar) ** 2, rho_bar / rho_damped * phi_bar
        rho = np.hypot(rho_damped, beta)
        cosine, sine = rho_damped / rho, beta / rho
        x = x + cosine * phi_bar / rho * direction
        direction = image(v) - sine * alpha / rho * direction
        rho_bar, phi_bar = -cosine * alpha, sine * phi_bar
        yield x, ((phi_bar * rho_bar / damp) ** 2 / (phi_bar**2 + of_damping)).ravel()


@dataclass(frozen=True)
class StoppingRules:
    """SciPy's, with `tol` as both `atol` and `btol`."""

    target_norm: float
    tol: float
    max_condition: float

    def distances(self, now: Iterate) -> tuple[float, float]:
        """How far x is from solving A x = b, and from minimising |A x - b|."""
        misfit = now.residual_norm / (self.target_norm + now.matrix_norm * norm(now.x) or 1)
        return misfit, norm(now.gradient) / (now.matrix_norm * now.residual_norm or 1)

    def met_by(self, now: Iterate) -> Stop | None:
        misfit, slope = self.distances(now)
        if misfit <= self.tol:
            return Stop.RESIDUAL
        if slope <= self.tol:
            return Stop.OPTIMAL
        if min(misfit, slope) <= EPSILON / 2:
            return Stop.PRECISION
        return Stop.CONDITION if now.condition >= self.max_condition else None


def solve(products: Products, steps: Steps, rules: StoppingRules, *, orthonormal: bool = False) -> tuple[Iterate, Stop]:
    """Iterate until a rule is met. `orthonormal` says that A's columns are so, up to rounding."""
    sequence = iterates(products)
    now = next(sequence)
    if not now.gradient.any():
        return now, Stop.EXACT
    for step in steps:
        # The first iterate is then A'b, so a start that is already good enough needs no further product.
        if orthonormal and step == 0 and (stop := rules.met_by(replace(now, matrix_norm=1.0))):
            return replace(now, x=now.gradient), stop
        now = next(sequence)
        steps.report(min(rules.distances(now)))
        if stop := rules.met_by(now):
            return now, stop
    return now, Stop.ITERATIONS


def _normalised(vector: Array) -> tuple[float, Array]:
    length = float(norm(vector))
    return length, vector / (length or 1)
