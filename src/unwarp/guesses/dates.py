"""Guesses about dates that lack a zone, a year or a day."""

from unwarp.time import SECOND

#: In the hour that a zone repeats, a fall of more than this is the clocks going back. Threads and
#: relays put lines out of order by seconds at most. If the fall is smaller, it is not decided.
LEAST_FOLD_NS = 60 * SECOND

#: A log without a zone may show daylight saving: in one of these months its clock leaps by an hour,
#: to one of these hours. That stands out only if the lines around it are at most so far apart.
MONTHS, HOURS, BUSY_NS = (3, 4, 9, 10, 11), (23, 0, 1, 2, 3, 4), 600 * SECOND
#: Zones differ by a quarter of an hour or more, so clocks that agree within half of that share one.
SAME_ZONE_NS = 450 * SECOND
