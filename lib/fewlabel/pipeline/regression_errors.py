"""How far off a regression is, for the report and the summary."""

from typing import Any

from fewlabel.learners.base import HeldOut
from fewlabel.pipeline.held_out_errors import FEWEST_ROWS, Figure, errors_of, errors_of_the_mean
from fewlabel.report.summary import counted
from fewlabel.validation.residuals import Residuals


def in_sample_facts(residuals: Residuals | None, notes: list[str]) -> dict[str, Any]:
    if residuals is None or not residuals.target.count[0]:
        return {}
    errors = residuals.measures()
    notes.append(f"In-sample errors, which flatter a fit: RMSE {_shown(errors['rmse'])}, MAE {_shown(errors['mae'])}.")
    return {"in_sample": errors}


def held_out_facts(
    held_out: HeldOut | None, fitted_rows: int, in_sample: dict[str, float]
) -> tuple[dict[str, Any], list[str]]:
    """For `report.json`, and the sentences that lead the summary."""
    if held_out is None or (rows := len(held_out.target)) < FEWEST_ROWS:
        return {"held_out": None}, ["Too few rows have a target to tell how far off the predictions are."]
    errors, of_mean = errors_of(held_out, fitted_rows, in_sample), errors_of_the_mean(held_out)
    facts: dict[str, Any] = {"method": held_out.method, "rows": rows, "fitted_rows": held_out.fitted_rows}
    for name, figure in errors.items():
        facts |= {name: figure.value, f"{name}_low": figure.low, f"{name}_high": figure.high}
    r2 = errors["r2"]
    notes = [
        f"Held-out errors, with 95% intervals: RMSE {_with_interval(errors['rmse'])}, "
        f"MAE {_with_interval(errors['mae'])}, R² {r2.value:.3f} ({r2.low:.3f} to {r2.high:.3f}).",
        f"On the same {counted(rows, 'row')}, predicting the mean has RMSE {_shown(of_mean['rmse'])} "
        f"and MAE {_shown(of_mean['mae'])}.",
    ]
    if errors["rmse"].value > of_mean["rmse"] and errors["mae"].value > of_mean["mae"]:
        notes[-1] += " The model does no better."
    if 2 * held_out.fitted_rows < fitted_rows:
        notes.append(f"These are the errors of a fit to {held_out.fitted_rows:,} rows, so the model's may be smaller.")
    return {"held_out": facts | {f"baseline_{name}": value for name, value in of_mean.items()}}, notes


def _with_interval(figure: Figure) -> str:
    return f"{_shown(figure.value)} ({_shown(figure.low)} to {_shown(figure.high)})"


def _shown(error: float) -> str:
    """
    >>> _shown(68912.3), _shown(0.123456)
    ('68,912', '0.1235')
    """
    return f"{error:,.0f}" if 1000 <= error < 1e12 else f"{error:.4g}"
