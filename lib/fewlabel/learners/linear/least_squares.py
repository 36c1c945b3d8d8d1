"""The learner: condense the rows, choose the basis, and run LSQR."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import norm

from fewlabel.blocks import Array, Dataset, Matrix
from fewlabel.blocks.threads import single_threaded_blas
from fewlabel.errors import InputError
from fewlabel.learners.base import Fit, Learner, Model, kept_share
from fewlabel.learners.linear.columns import Columns
from fewlabel.learners.linear.digest import Digest, digest_of
from fewlabel.learners.linear.equations import equations_of
from fewlabel.learners.linear.model import LeastSquaresModel
from fewlabel.learners.linear.moments import ColumnMoments
from fewlabel.learners.linear.penalty import Penalty
from fewlabel.learners.linear.preconditioner import Factorisation
from fewlabel.learners.linear.products import DistributedProducts
from fewlabel.learners.linear.recurrence import Stop, StoppingRules, solve
from fewlabel.learners.linear.triangle import Triangle
from fewlabel.learners.steps import Steps
from fewlabel.options import option

_WIDEST_TRIANGLE = 4096
_WIDEST_SPARSE_TRIANGLE = 1024
_SMALL_FACTORISATION = 1e11
"""Rows times width squared. QR gains nothing from zeros, so wider sparse rows are factored only while it is quick."""


@dataclass(frozen=True)
class _Solution:
    coefficients: Array
    stop: Stop
    iterations: int
    residual_norm: float
    condition: float
    rank: int | None = None


@dataclass(frozen=True, kw_only=True)
class LeastSquares(Learner):
    """Linear least squares by LSQR, as accurate as QR.

    >>> from fewlabel.blocks import LocalEngine
    >>> data = Dataset.from_arrays(LocalEngine(), np.array([[0.0], [1.0], [2.0]]), np.array([1.0, 3.0, 5.0]))
    >>> model = LeastSquares().fit(data).model
    >>> model.coefficients.round(9).tolist(), round(model.intercept, 9)
    ([2.0], 1.0)
    """

    auto_scale = "none"

    damp: float = option(
        0.0, "add damp² times the squared coefficients, in the input's units, to the squared residuals", at_least=0
    )
    intercept: bool = option(True, "fit an intercept, which is never damped")
    max_iter: int = option(1000, "most LSQR steps, of one job each", at_least=1)
    tol: float = option(1e-10, "stop once the residual, or its gradient, is relatively this small", at_least=0, below=1)
    max_condition: float = option(1e12, "give up once LSQR's estimate of the condition number reaches this", above=1)
    half_life: float | None = option(None, "halve a row's weight for every so many later rows", above=0, metavar="ROWS")
    precondition: bool = option(True, "precondition with R of a QR factorisation, where the width allows")
    precondition_width: int | None = option(
        None,
        f"the most features for which R is made; by default {_WIDEST_TRIANGLE:,},"
        f" or {_WIDEST_SPARSE_TRIANGLE:,} on large sparse tables",
        at_least=1,
        at_most=2 * _WIDEST_TRIANGLE,
    )
    scale_columns: bool = option(True, "without R, solve with columns of equal length, which takes fewer steps")

    def fit(self, data: Dataset, start: Model | None = None) -> Fit:
        """`start` is an earlier model to iterate from, to save steps. Where R is made, R gives the start instead."""
        coefficients = np.zeros(data.width) if start is None else _continuable(start, data).coefficients
        digest = self._digest(data, Triangle if self._keeps_triangle(data) else ColumnMoments)
        if not digest.rows:
            raise InputError(
                "No row has both a target and a weight above 0. Check --target, and --weight or --half-life if given."
            )
        columns = Columns.of(digest, data.units, self.intercept)
        damping = Penalty.damping(columns, self.damp)
        if isinstance(digest.scatter, ColumnMoments):
            return self._fitted(self._matrix_free(data, columns, damping, coefficients), columns, digest)
        direct, factorisation = self._from_triangle(digest.scatter, columns)
        basis = factorisation.preconditioner()
        refined = self._lsqr(data, columns, damping, basis, direct.coefficients, from_triangle=True)
        solution = replace(direct, coefficients=refined.coefficients, stop=refined.stop, iterations=refined.iterations)
        return self._fitted(solution, columns, digest)

    def update(self, model: Model, data: Dataset) -> Fit:
        """With R, the fit to all rows so far, in one job. Without, earlier rows anchor each coefficient."""
        model = _continuable(model, data)
        earlier = model.digest
        assert earlier is not None
        share = kept_share(self.half_life, data.rows)
        new = self._digest(data, type(earlier.scatter))
        digest = earlier.decayed(share).merge(new)
        if not new.rows:
            return Fit(replace(model, digest=digest), notes=("No new row has a target, so the model is as it was.",))
        columns = Columns.of(digest, data.units, self.intercept)
        if isinstance(digest.scatter, Triangle):
            return self._fitted(self._from_triangle(digest.scatter, columns)[0], columns, digest)
        memory = Penalty.remembering(columns, self.damp, earlier.scatter, share, model.coefficients, model.damp)
        fit = self._fitted(self._matrix_free(data, columns, memory, model.coefficients), columns, digest)
        return replace(fit, notes=(*fit.notes, "This model keeps no R, so its update only approximates a refit."))

    def _keeps_triangle(self, data: Dataset) -> bool:
        costly = data.is_sparse and data.labeled_rows * data.width**2 > _SMALL_FACTORISATION
        widest = self.precondition_width or (_WIDEST_SPARSE_TRIANGLE if costly else _WIDEST_TRIANGLE)
        return self.precondition and data.width <= widest

    def _digest(self, data: Dataset, kind: type[Any]) -> Digest[Any]:
        return digest_of(data, equations_of(data, self.half_life), kind)

    def _from_triangle(self, triangle: Triangle, columns: Columns) -> tuple[_Solution, Factorisation]:
        rows = triangle.rows_about(columns.centre)
        factorisation = Factorisation.of(rows, columns, self.damp)
        coefficients = factorisation.solution()
        residual_norm = float(norm(rows @ np.append(coefficients, -1)))
        solution = _Solution(coefficients, Stop.EXACT, 0, residual_norm, factorisation.condition(), factorisation.rank)
        return solution, factorisation

    def _matrix_free(self, data: Dataset, columns: Columns, penalty: Penalty, start: Array) -> _Solution:
        scale = columns.informative.astype(np.float64)
        if self.scale_columns:
            length = np.hypot(columns.length[:-1], self.damp * columns.per_input_unit)
            np.divide(scale, length, out=scale, where=columns.informative)
        return self._lsqr(
            data, columns, penalty, sparse.diags_array(scale), start * columns.informative, from_triangle=False
        )

    def _lsqr(
        self, data: Dataset, columns: Columns, penalty: Penalty, basis: Matrix, start: Array, from_triangle: bool
    ) -> _Solution:
        # Blocks are stored again only if preparing them takes a copy, and many passes would repeat it.
        keep = not from_triangle and (any(columns.far) or data.labeled_rows < data.rows or data.dtype != np.float64)
        products = DistributedProducts(equations_of(data, self.half_life), columns, penalty, basis, start, keep)
        steps = Steps(data.engine, self.max_iter, self.tol)
        rules = StoppingRules(columns.length[-1], self.tol, self.max_condition)
        # After each of the driver's short products, idle BLAS threads would spin on the cores that tasks need.
        with single_threaded_blas():
            last, stop = solve(products, steps, rules, orthonormal=from_triangle)
        products.release()
        coefficients = start + basis @ last.x
        of_rows = last.residual_norm**2 - norm(penalty.matrix @ coefficients - penalty.target) ** 2
        return _Solution(coefficients, stop, steps.taken, float(np.sqrt(max(of_rows, 0))), last.condition)

    def _fitted(self, solution: _Solution, columns: Columns, digest: Digest[Any]) -> Fit:
        intercept = float(columns.centre[-1] - columns.centre[:-1] @ solution.coefficients)
        how = f"LSQR stopped because {solution.stop.value}."
        if solution.stop is Stop.EXACT and solution.rank is not None:
            how = "R gave the solution directly."
        notes = [f"{how} Residual norm {solution.residual_norm:.8g}; condition about {solution.condition:.2g}."]
        if not solution.stop.converged:
            notes.append("The coefficients have not converged. Raise that limit, or set --damp.")
        unknowns = self.intercept + (columns.informative.sum() if solution.rank is None else solution.rank)
        if not self.damp and unknowns >= digest.rows:
            notes.append("There are no more rows than coefficients, so any target would fit well. Consider --damp.")
        return Fit(
            LeastSquaresModel(solution.coefficients, intercept, self.damp, digest),
            solution.iterations,
            solution.stop.converged,
            details={
                "stop_reason": solution.stop.name.lower(),
                "residual_norm": solution.residual_norm,
                "condition_estimate": float(solution.condition),
                "preconditioned": solution.rank is not None,
                "rank": solution.rank,
            },
            notes=tuple(notes),
        )


def _continuable(model: Model, data: Dataset) -> LeastSquaresModel:
    if not isinstance(model, LeastSquaresModel):
        raise InputError("lsqr can only start from a model that lsqr fitted.")
    if len(model.coefficients) != data.width:
        raise InputError(
            f"The model has {len(model.coefficients):,} features and these rows have {data.width:,}. Fit a new model."
        )
    return model
