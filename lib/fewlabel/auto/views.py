"""Ways to look at the features. Which distances suit the classes is part of the choice."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Dataset, LocalEngine, Matrix
from fewlabel.features.moments import as_dense
from fewlabel.features.pca import PrincipalAxes, principal_axes
from fewlabel.features.scaling import unit_rows
from fewlabel.storable import storable

FEW_AXES, _MANY_AXES = 20, 64
_WIDEST_MADE_DENSE = 1024
_ROWS_FOR_AXES = 4000


@storable("auto.view")
@dataclass(frozen=True)
class View:
    columns: Array | None = None
    """Of sparse rows, those that the sample uses."""
    dense: bool = False
    projection: PrincipalAxes | None = None
    scale: Array | None = None
    unit_length: bool = False

    def of(self, features: Matrix) -> Matrix:
        if self.columns is not None:
            features = sparse.csr_array(features)[:, self.columns]
        if self.dense:
            features = as_dense(features) if sparse.issparse(features) else features
        if self.projection is not None:
            features = self.projection.transform(features)
        if self.scale is not None:
            features = features / self.scale
        return unit_rows(features) if self.unit_length else features


def views_of(features: Matrix, seed: int) -> dict[str, View]:
    """By name. One that would make no sense for these rows is missing."""
    plain = View(dense=True)
    if sparse.issparse(features):
        used = np.union1d(features.indices, [0])
        plain = View(used, dense=len(used) <= _WIDEST_MADE_DENSE)
    features = plain.of(features)
    views = {"plain": plain}
    if plain.dense:
        spread = features.std(axis=0, dtype=np.float64)
        # Rounding must not pass for spread, and a column that is nearly always one value must not rule the rest.
        varies = features.max(axis=0) > features.min(axis=0)
        if varies.any() and spread[varies].max() > 1.5 * spread[varies].min():
            sometimes = np.maximum(np.mean(features != np.median(features, axis=0), axis=0), 1 / len(features))
            views["standard"] = replace(plain, scale=np.where(varies, spread / np.sqrt(sometimes), 1.0))

    some = features if not plain.dense else features[:: -(-len(features) // _ROWS_FOR_AXES)]
    many = principal_axes(Dataset.from_arrays(LocalEngine(partitions=1), some, seed=seed), _MANY_AXES)
    few = replace(many, axes=np.ascontiguousarray(many.axes[:, :FEW_AXES]), variances=many.variances[:FEW_AXES])
    views["axes"] = replace(plain, projection=few)
    telling = np.count_nonzero(many.variances > 1e-4 * many.variances[0])
    if telling > 1:
        # Half way to equal variances: the main axes no longer drown the others, and the noisy ones stay small.
        views["evened"] = replace(plain, projection=few, scale=few.variances**0.25)
    if telling >= FEW_AXES // 2:
        views["angles"] = replace(plain, projection=many, scale=many.variances**0.25, unit_length=True)
    return views
