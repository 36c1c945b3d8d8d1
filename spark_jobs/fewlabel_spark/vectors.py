"""Matrices in the Arrow layout of Spark's vector type."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from fewlabel.blocks import Matrix

_SPARSE, _DENSE = np.int8(0), np.int8(1)


def spark_vectors(matrix: Matrix) -> pa.Array:
    rows, width = matrix.shape
    if sparse.issparse(matrix):
        matrix = matrix.sorted_indices()
        kind, ends, values = _SPARSE, pa.array(matrix.indptr, pa.int32()), matrix.data
        shape = [np.full(rows, width, np.int32), pa.ListArray.from_arrays(ends, matrix.indices.astype(np.int32))]
    else:
        kind, ends, values = _DENSE, pa.array(np.arange(rows + 1) * width, pa.int32()), matrix.ravel()
        shape = [pa.nulls(rows, pa.int32()), pa.nulls(rows, pa.list_(pa.int32()))]
    parts = [np.full(rows, kind), *shape, pa.ListArray.from_arrays(ends, values.astype(np.float64))]
    return pa.StructArray.from_arrays(parts, ["type", "size", "indices", "values"])
