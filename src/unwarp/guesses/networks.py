"""What `merge` guesses where links form loops. `bench/network.py` simulates them."""

# The estimate alone.

#: A link's two directions may differ by any share of its round trip, so round trips within this
#: factor of the usual one say nothing of which link is better. Such links count alike.
ALIKE = 3
#: A one-way link is off by its whole latency, so it counts as so many times less exact.
ONE_WAY = 16
#: Away from its evidence, a link is likely off by the distance to its bounds over this. That is
#: 30 ppm for a steered clock.
SLACK_SHARE = 64

# Which links are believed.

#: Links that mend a contradiction about equally well are all named. Those in series do so exactly.
TIE = 0.9
#: With so many links left out, it is the rule that is wrong, and only the tree is used.
MOST_CONFLICTS = 16
#: A link with this rate limit, which nobody stated, has seen a fast slew.
FAST_PPM = 10_000

# Collectives. `bench/profiles.py` simulates them.

#: Up to so many clocks of a collective are all linked to each other. More are linked to a hub.
MOST_MESHED = 4
