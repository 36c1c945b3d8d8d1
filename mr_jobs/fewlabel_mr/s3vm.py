"""The semi-supervised SVM: `python -m fewlabel_mr.s3vm INPUT --label COL --out DIR -r hadoop`.

The mapper deals a bounded random share of its unlabelled rows to each run, keyed by the run and sorted by a hash of the
seed, the run and the row. Each reducer streams its rows in that order through one run of SGD, replaying the labelled
rows between them. The next job scores every run on all rows, and a few more polish the best.
"""

from fewlabel_mr.launch import launch

if __name__ == "__main__":
    launch("label", "s3vm")
