"""A Gaussian mixture by EM: `python -m fewlabel_mr.gmm_em INPUT -k 5 --out DIR -r hadoop`.

With `--label COL` in place of `-k`, it labels the rows by a semi-supervised mixture. Each EM step is one job: the
mapper shares a block's rows out among the components and emits their weighted moments, which the reducer merges.
"""

import sys

from fewlabel_mr.launch import launch

if __name__ == "__main__":
    launch("label" if "--label" in (argument.partition("=")[0] for argument in sys.argv) else "cluster", "mixture")
