"""What tells a bag's other clocks from its recorder's. `bench/jobs/families/bags.py` tries it.

A *lag* is a message's arrival less its stamp, and a *floor* is the least lag over some time.
"""

from unwarp.time import SECOND

_MS = SECOND // 1000

#: Floors are taken in so many stretches of a recording. Fewer stamps than this show no pace.
STRETCHES = 8
#: A stamp may seem so much later than its arrival if the recorder rounds to microseconds.
ROUNDING_NS = 1000
#: Exposure, a scan's sweep and processing all make a lag of up to this ordinary.
ORDINARY_LAG_NS = SECOND
#: No pipeline holds every message back for so long. In between, nothing decides.
IMPOSSIBLE_LAG_NS = 10 * SECOND
#: A latched message is as old as its node, and a robot's nodes are seldom older than this.
LATCHED_NS = 30 * 86_400 * SECOND
#: Localisers date the transform to odom ahead, by about 1 s, and a trajectory's stamp is its start.
POSTDATED_NS = 5 * SECOND

#: Floors drift if their line rises or falls by so many times their scatter about it. Chance does
#: that 3 times in 100,000, and one step of the latency gives 5 times.
DRIFT_SCATTERS = 12
#: A smaller drift may be a machine that warms up, and would not be worth a true latency.
LEAST_DRIFT_NS = _MS // 2
#: Two crystals differ by less. Beyond it, a queue grows or time is simulated.
MOST_DRIFT = 1e-3
#: Floors that stray from their line by more than this are not those of one steady clock.
STRAY_NS = 100 * _MS
#: If a larger share of messages seems to wait for as long as the clock is off, several clocks
#: may stamp the topic, and moving all would spoil those that are right. Short waits do not count.
MOST_WAITING, SHORT_WAIT_NS = 0.1, 20 * _MS
#: Stamps on a grid as coarse as this may be equal by chance, as those of triggered sensors are.
GRID_NS = _MS // 10

#: A recorder sees its own machine's quickest message so soon after it is published, or stamped.
NEAR_PUBLISH_NS, NEAR_STAMP_NS = 2 * _MS, 100 * _MS
#: A stamp's latency may hide another robot's offset, so to every other recorder it must be so many
#: times as long, or impossible. Only an offset within a twentieth of that latency then misleads.
FARTHER = 20
#: ROS stamps a call's sending just after it, so on one clock it may seem this much too quick.
CALL_SLACK_NS = _MS
#: Beyond so many frames on one topic, they are a counter rather than publishers.
MOST_LABELS = 256
#: A topic's arrivals are stored in order but for races between threads, which are shorter.
STEP_NS = 100 * _MS
