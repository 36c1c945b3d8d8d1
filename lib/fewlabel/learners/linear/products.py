"""LSQR's two products, fused into one job. The long vector u stays with the rows; only short vectors travel."""

from math import hypot

import numpy as np
from scipy.linalg import norm

from fewlabel.blocks import Array, Blocks, Matrix
from fewlabel.learners.linear.columns import ColumnScales
from fewlabel.learners.linear.equations import Equations
from fewlabel.learners.linear.penalty import Penalty

_TransposeProduct = tuple[float, float, Array]
"""Of some rows: the length of u, and its products with the constant column and with the features."""


class DistributedProducts:
    """The problem in z, where the coefficients are `start + basis @ z`: weighted, centred rows above a penalty.

    Columns near zero are centred after the product, on the driver, so sparse rows stay sparse. With `keep`, the
    prepared rows are stored for the passes to come. Call `release` when done.
    """

    def __init__(
        self,
        equations: Blocks[Equations],
        columns: ColumnScales,
        penalty: Penalty,
        basis: Matrix,
        start: Array,
        keep: bool,
    ) -> None:
        origin = equations.engine.share(columns.centre * np.append(columns.far, True))
        prepared = equations.map(lambda block: block.about(origin.value))
        self._origin, self._centre = origin, columns.centre[:-1] * ~columns.far
        self._rows = prepared.keep() if keep else prepared
        self._penalty, self._basis, self._start = penalty, basis, start
        self._u = self._rows.map(lambda block: np.sqrt(block.weight) * block.target)
        self._penalty_u = penalty.target

    def start(self) -> tuple[float, Array]:
        return self._replace_u("start LSQR", -self._start, -1.0)

    def step(self, v: Array, carry: float) -> tuple[float, Array]:
        return self._replace_u("LSQR step", self._basis @ v, carry)

    def release(self) -> None:
        self._u.release()
        self._rows.release()
        self._origin.release()

    def _replace_u(self, name: str, v: Array, carry: float) -> tuple[float, Array]:
        at_centre = self._centre @ v

        def next_u(pair: tuple[Equations, Array]) -> Array:
            block, u = pair
            new_u: Array = np.sqrt(block.weight) * (block.features @ v - at_centre) - carry * u
            return new_u

        old_u, self._u = self._u, self._rows.zip(self._u).map(next_u).keep()
        length, total, product = self._rows.zip(self._u).aggregate(name, _transpose_product, _added)
        old_u.release()
        self._penalty_u = self._penalty.matrix @ v - carry * self._penalty_u
        product = product - total * self._centre + self._penalty.matrix.T @ self._penalty_u
        return hypot(length, norm(self._penalty_u)), self._basis.T @ product


def _transpose_product(pair: tuple[Equations, Array]) -> _TransposeProduct:
    block, u = pair
    weighted = np.sqrt(block.weight) * u
    return float(norm(u)), float(weighted.sum()), block.features.T @ weighted


def _added(a: _TransposeProduct, b: _TransposeProduct) -> _TransposeProduct:
    return hypot(a[0], b[0]), a[1] + b[1], a[2] + b[2]
