"""The kNN join: `python -m fewlabel_mr.knn_join INPUT -k 10 --out DIR -r hadoop`.

In the first job the mapper sends rows to buckets (for `exact`, to each pair of groups), and the reducer finds the
nearest rows within its bucket. In the second the mapper sends those candidates to their query's block, and the reducer
keeps the k nearest.
"""

from fewlabel_mr.launch import launch

if __name__ == "__main__":
    launch("neighbors")
