"""The k-nearest-neighbour join."""

from fewlabel.knn_join.found import Joined, Neighbors
from fewlabel.knn_join.in_task import nearest
from fewlabel.knn_join.search import Search
from fewlabel.knn_join.twins import distinct_rows, row_hashes

__all__ = ["Joined", "Neighbors", "Search", "distinct_rows", "nearest", "row_hashes"]
