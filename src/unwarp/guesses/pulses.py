"""What is guessed to pair pulses. A wrong pair is a wrong bound: `bench/pulses.py` counts them."""

from unwarp.time import SECOND

#: Two clocks may part at this rate, twice what the kernel lets a daemon correct. A rhythm that is
#: finer than this could be the clocks' own, and counts as periodic.
DRIFT = 1e-3
#: The jitter is not known, so each of these is tried, as a share of the usual gap.
TOLERANCES = (1 / 12, 1 / 64, 1 / 512)
#: The share of pulses expected to have a partner. Half as many are still enough if they fit well.
PARTNERED = 0.6
#: A shift fits if chance gives one as good, among all that were tried, once in e ** this trains.
SURPRISE = 14
#: Without a coarse time it takes this. Short unrelated trains on one grid reach the other.
SURPRISE_ALONE = 28
#: The best shift must score so many times as much as any other. Periodic ones score alike.
LEAD = 2
#: A shift that fits, and scores this share of the best's for each pulse, differs only in overlap.
SAME_QUALITY = 0.7
#: A coarse time decides if it is this near to a shift, as a share of the usual gap. It must then be
#: off by twice as much to choose the wrong one.
COARSE_SHARE = 1 / 3
#: Wall clocks that NTP keeps across the internet agree to about this.
WALL_ERROR_NS = 30 * SECOND // 1000
#: A coarse time of a device's first event grows stale at a poor crystal's rate.
CRYSTAL_DRIFT = 2e-4
#: A pair further from its neighbours than so many median deviations may be two lone pulses...
DEVIATIONS = 5
#: ...unless the whole train is expected to have no more such coincidences than this.
COINCIDENCES = 1e-4
