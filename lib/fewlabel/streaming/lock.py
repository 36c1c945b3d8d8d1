"""A stream's folder has the same lock as any `--out`."""

from fewlabel.store.lock import sole_writer

__all__ = ["sole_writer"]
