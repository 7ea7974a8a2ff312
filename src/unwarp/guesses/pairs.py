"""What is guessed about network packets. All but the votes can only set a pair aside."""

from unwarp.time import SECOND

#: A packet is stamped when it arrives and stored when a CPU gets to it, some time slices later at
#: worst. The usual daemons do not step a clock by less than this.
CAPTURE_DISORDER_NS = SECOND // 10

#: Of a larger capture, about so many packets are matched. Bounds rest on the quickest few.
SAMPLE_PACKETS = 1 << 16
#: A datagram is known by so much of its start, where protocols keep their counters.
DIGEST_BYTES = 256
#: Sightings this close are one passage through a host: far below any retransmission timer.
BURST_NS = SECOND // 1000

# A packet that recurs, and that each host saw once, may be two packets.

#: One that is so much slower or faster than most of its neighbours is taken for two. It is above
#: a satellite's round trip, and below the period of any keep-alive that could be seen just once.
STRAY_NS, NEIGHBOURS = 2 * SECOND, 9
#: Sequence numbers take a third of a second to come round at 100 Gbit/s.
LEAST_CYCLE_NS = SECOND // 10
#: If so many of a flow's first packets all come again, it is a cycle and no retransmission.
CYCLE_PACKETS = 8

# Which way a packet went. Each change of direction between two addresses is a vote.

#: Two rates may differ by this much, or change by it, without casting a vote: twice what the
#: kernel lets a daemon correct.
VOTE_RATE = 1e-3
#: The votes needed for each one against. A step of a clock casts one or two.
VOTE_ODDS = 4
