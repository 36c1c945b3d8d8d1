"""Files by URI."""

from fewlabel.errors import StorageFault
from fewlabel.storage.faults import Unreachable, trusting_addresses
from fewlabel.storage.location import Location

__all__ = ["Location", "StorageFault", "Unreachable", "trusting_addresses"]
