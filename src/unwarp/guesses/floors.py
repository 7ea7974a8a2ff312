"""What the estimate from two-way messages guesses. `bench/make_queues.py` tries these."""

# Which messages count.

#: The quickest of so many stands for them all, unless that leaves fewer points than this.
WINDOW_ROWS, FEWEST_WINDOWS = 24, 48
#: A crystal does not wander measurably in less time, so dense messages get longer windows.
WINDOW_NS = 50 * 10**6
#: It does in this time, so no window spans such a silence.
SILENCE_NS = 2 * 10**9
#: A queue that seldom drains shows its floor only in the quickest of so many windows.
LONG_WINDOW = 4

# How far each is believed.

#: Jitter is a median over so many points, since a change of route upsets two.
JITTER_POINTS = 9
#: By chance the least such median is so many times below the usual one. More is a queue's.
CALM = 4
#: A window's quickest message misses the floor by about this share of the jitter.
MISS = 0.3
#: A message that waited is doubted by so many times its wait...
DOUBT = 2
#: ...and a floor that is higher by so many jitters is another path's, which shows no level.
OTHER_PATH = 50
#: A floor's rise between two points is doubted by so many jitters, since its level counts too.
RISE = 3
#: A move that is so many times what is expected gives way, and so does a change of rate.
STRAY, STRAY_TURN = 1.5, 3

# The clock.

#: A crystal's rate is off by about this share of its limit.
USUAL_RATE = 0.2
#: Its rate takes a random walk of this much in a second: least, likeliest and most.
WANDER = 3e-8, 5e-7, 1e-5
#: Both directions show a slew if their moves are so many times their difference and jitter...
SLEW_OVER_NOISE = 3
#: ...and are no faster than a daemon's on each host. A faster move is a change of both routes.
SLEW_RATE = 1e-3

# Slews between sparse messages.

#: With fewer messages than this to a point, one that waited may be all that shows a stretch.
SPARSE = 2
#: At least this share of neighbours in one direction have neither a wait nor a slew between them.
QUIET_SHARE = 0.4
#: A wait or a jump is plain at so many times the difference of such neighbours.
PLAIN = 3
#: The fitted crystal creeps from the true one by this share of that difference, at each message.
CREEP = 0.5
#: A rate is measured over about so many messages to either side, and needs so many each way.
RATE_POINTS = 15
