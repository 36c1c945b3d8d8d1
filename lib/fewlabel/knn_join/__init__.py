"""The k-nearest-neighbour join.

`search` chooses among four methods, each in a file of its own: `block_nested_loop`, `lsh`, `cells` and `spatial`.
Their jobs are in `regions`, `groups`, `probing` and `merge`, and what one task does is in `index` and `scan`.
"""

from fewlabel.knn_join.duplicates import distinct_rows, row_hashes
from fewlabel.knn_join.in_task import nearest
from fewlabel.knn_join.neighbors import Joined, Neighbors
from fewlabel.knn_join.search import Search

__all__ = ["Joined", "Neighbors", "Search", "distinct_rows", "nearest", "row_hashes"]
