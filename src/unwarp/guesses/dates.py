"""Guesses about dates that lack a zone, a year or a day."""

from unwarp.time import SECOND

#: In the hour that a zone repeats, a fall of more than this is the clocks going back. Threads and
#: relays put lines out of order by seconds at most. If the fall is smaller, it is not decided.
LEAST_FOLD_NS = 60 * SECOND
