"""The loop that iterative learners share."""

from collections.abc import Iterator

from fewlabel.blocks import Engine
from fewlabel.blocks.threads import single_threaded_blas


class Steps:
    """Counts steps until `max_iter`, or until one reports a change of at most `tol`.

    >>> from fewlabel.blocks import LocalEngine
    >>> steps = Steps(LocalEngine(), max_iter=100, tol=0.2)
    >>> for step in steps:
    ...     steps.report(change=0.5**step)
    >>> steps.taken, steps.converged
    (4, True)
    """

    def __init__(self, engine: Engine, max_iter: int, tol: float) -> None:
        self._engine, self._max_iter, self._tol = engine, max_iter, tol
        self.taken = 0
        self.converged = False
        self.changes: list[float] = []

    def __iter__(self) -> Iterator[int]:
        try:
            # BLAS threads that the driver wakes between jobs would go on spinning on the tasks' cores.
            with single_threaded_blas():
                while self.taken < self._max_iter and not self.converged:
                    self.taken += 1
                    yield self.taken - 1
        finally:
            self._engine.remark = ""

    def report(self, change: float) -> None:
        """Say how far this step is from done: a relative gain, a residual, or whatever `tol` bounds."""
        self.changes.append(float(change))
        self._engine.changes = self.changes
        self.converged = bool(change <= self._tol)
        self._engine.remark = f"step {self.taken} left {change:.1e}, stopping at {self._tol:.0e}"
