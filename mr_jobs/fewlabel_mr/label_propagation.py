"""Label propagation: `python -m fewlabel_mr.label_propagation INPUT --label COL --out DIR -r hadoop`.

The kNN join builds the graph. In each round the mapper sends a block's scores along its edges, and the reducer adds up
what arrives at a block. A graph that fits one task is solved by one reducer instead.
"""

from fewlabel_mr.launch import launch

if __name__ == "__main__":
    launch("label", "propagation")
