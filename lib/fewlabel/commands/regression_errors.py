"""How far off a regression is, for the report and the summary."""

from typing import Any

from fewlabel.validation.residuals import Residuals


def in_sample_facts(residuals: Residuals | None, notes: list[str]) -> dict[str, Any]:
    if residuals is None or not residuals.target.count[0]:
        return {}
    errors = residuals.measures()
    notes.append(
        f"In-sample errors: RMSE {errors['rmse']:.6g}, MAE {errors['mae']:.6g}, R² {errors['r2']:.4f}, "
        f"SMAPE {errors['smape']:.1%}."
    )
    return {"in_sample": errors}
