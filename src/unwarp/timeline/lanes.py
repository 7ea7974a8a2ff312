"""Viewers need the slices of one row to nest. Those that only overlap get further rows."""

import numpy as np

from unwarp.model import Ints
from unwarp.native import call


def lanes_of(tracks: Ints, begins_ns: Ints, ends_ns: Ints) -> Ints:
    """Return each slice's lane on its track, from 0. One may begin just as another ends."""
    columns = [np.ascontiguousarray(each, np.int64) for each in (tracks, begins_ns, ends_ns)]
    order, (below, lanes) = (
        np.lexsort((-ends_ns, begins_ns, tracks)),
        np.empty((2, len(tracks)), np.int64),
    )
    call("unwarp_lanes", order, len(order), *columns, below, lanes)
    return lanes
