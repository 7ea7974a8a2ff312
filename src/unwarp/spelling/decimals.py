"""Times as decimal numbers of a unit: `1716398122.5`, `-0,25`, `1.5e-3`, `00001234`."""

import numpy as np

from unwarp.model import Ints
from unwarp.native import call
from unwarp.spelling.spans import Spans, Spelling, Times
from unwarp.values import frozen


@frozen
class Decimals(Spelling):
    """A comma is always a decimal mark. A number beyond 64 bits of nanoseconds is no time."""

    unit_ns: int  # a power of ten
    mark: str = "."  # for a whole number that comes to need decimals

    @property
    def _place(self) -> int:
        return len(str(self.unit_ns)) - 1

    def read(self, spans: Spans) -> Times:
        times = Times(*np.empty((2, len(spans.offsets)), np.int64))
        call("unwarp_read_decimals", *spans.arguments, self._place, *times)
        return times

    def _writing(self, spans: Spans, ns: Ints) -> tuple[str, Ints, tuple[int, ...]]:
        return "unwarp_write_decimals", ns, (self._place, ord(self.mark))
