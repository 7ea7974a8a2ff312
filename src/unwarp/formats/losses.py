"""Give a format without packets CTF's running count of dropped events, so that writers keep it."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from unwarp.model import Batch


class Losses:
    """Those of one reading of a stream. Each starts a packet; one of unknown size counts as 1."""

    def __init__(self) -> None:
        self._rows = self._counts = np.zeros(0, np.int64)
        self._number = self._total = 0

    def expect(self, rows: ArrayLike, counts: ArrayLike) -> None:
        """Note losses, each after so many of the events that are yet to be marked."""
        self._rows = np.append(self._rows, np.asarray(rows, np.int64))
        self._counts = np.append(self._counts, np.maximum(np.asarray(counts, np.int64), 1))

    def mark(self, batch: Batch) -> Batch:
        """Return the next batch, which has one packet, with another for each loss in it."""
        if not (self._number or len(self._rows)):
            return batch
        count = int(self._rows.searchsorted(len(batch), "right"))
        packets = batch.packets.repeat(count + 1)
        packets["number"] = np.arange(self._number, self._number + count + 1)
        packets["discarded"] = np.append(0, self._counts[:count].cumsum())
        packets["discarded"] += np.uint64(self._total)
        batch.events["packet"] = self._rows.searchsorted(np.arange(len(batch)), "right")
        self._number, self._total = packets[["number", "discarded"]][-1].item()
        self._rows, self._counts = self._rows[count:] - len(batch), self._counts[count:]
        return replace(batch, packets=packets)
