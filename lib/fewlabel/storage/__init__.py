"""Files by URI."""

from fewlabel.storage.location import Location, Unreachable

__all__ = ["Location", "Unreachable"]
