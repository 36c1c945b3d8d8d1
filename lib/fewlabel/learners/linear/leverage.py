"""From R: what a fit would have predicted for a row, had it not seen that row."""

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array
from fewlabel.learners.linear.columns import ColumnScales
from fewlabel.learners.linear.equations import Equations


def left_out_predictions(
    sample: Equations, columns: ColumnScales, basis: Array, coefficients: Array, intercept_weight: float
) -> Array:
    """`basis` makes the damped columns orthonormal. `intercept_weight` is that of all rows, or else infinite."""
    features = (sample.features.toarray() if sparse.issparse(sample.features) else sample.features) - columns.centre[
        :-1
    ]
    orthonormal, others = features @ basis, 1 - sample.weight / intercept_weight
    reach = np.einsum("ij,ij->i", orthonormal, orthonormal)
    slack = others - sample.weight * reach
    errors = (sample.target - columns.centre[-1] - features @ coefficients) / np.maximum(slack, 1e-8)
    # The only row of a category has a direction of the coefficients to itself, which the shortest fit without it lacks.
    alone = slack <= 1e-8
    own = orthonormal[alone] @ basis.T * columns.damped_as
    lengths = np.maximum(np.square(own).sum(axis=1) * others[alone], 1e-300)
    errors[alone] = reach[alone] * (own @ (coefficients * columns.damped_as)) / lengths
    predicted: Array = sample.target - errors
    return predicted
