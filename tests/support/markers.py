"""A harmless stand-in for a pickle that runs code."""

from pathlib import Path


class Marker:
    """Makes an empty file when it is unpickled."""

    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return Path.touch, (self.file,)
