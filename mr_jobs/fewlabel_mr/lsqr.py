"""Least squares by LSQR: `python -m fewlabel_mr.lsqr INPUT --target COL --out DIR -r hadoop`.

First each mapper reduces its rows to the triangle of their QR factorisation, and the reducer merges the triangles into
the preconditioner. In each step the mapper stores its rows' share of u = A v - alpha u and emits |u| and A'u, which the
reducer adds up. A table too wide for a triangle gets only its columns scaled, and takes more steps.
"""

from fewlabel_mr.launch import launch

if __name__ == "__main__":
    launch("regress", "lsqr")
