"""What the clock engine and `merge` guess about evidence."""

# A tick that is plain from the values. One that is seen wrongly widens the bounds.

#: So many stamps show a tick, if any number does.
TICK_STAMPS = 4096
#: The odds against a fine clock's giving such stamps by chance.
TICK_ODDS = 10**6
#: With fewer different gaps between them, round stamps may be a timer's, on a fine clock.
TICK_GAPS = 6
#: A tick that is no whole number of nanoseconds is rounded at both ends of a gap.
TICK_ROUNDING_NS = 2
#: A clock that counts interrupts is steered by changing its tick, by 500 ppm either way.
TICK_STEERING = 1e-3
