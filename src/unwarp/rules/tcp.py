"""The built-in rule `tcp`: one host sees a packet before another does.

A packet that one host saw twice is ambiguous: a retransmission or a duplicate acknowledgement
looks like the original, which may not have been recorded. Sightings in one burst, on different
interfaces or with one IP id, count as the first of them.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from unwarp.guesses import pairs as guess
from unwarp.model import Ints, Mask
from unwarp.rules.clocks import Clocks
from unwarp.rules.direction import by_round_trips
from unwarp.rules.identity import identities, in_any, in_cycles, numbered, rotated, strays
from unwarp.rules.occurrences import Occurrences
from unwarp.rules.pairing import Pairing
from unwarp.rules.routes import spans
from unwarp.rules.sightings import FOR_MANY, IS_REPEAT, KNOWS_TIME, RECEIVED, SENT, SIGHTING
from unwarp.rules.spool import grouped

_REFUTED = "look alike but differ in their IP ids: they are from two runs, or a firewall set those"
_REPEATED = "were seen more than once on one host, and nothing in them tells which is which"
_RECURRING = "may be of another turn of a counter or a sequence number, and have no TCP timestamp"
_UNDIRECTED = (
    "have no known sender: capture both directions of the traffic, or capture with -i any, "
    "which records the direction"
)
_NOTHING_SHARED = (
    "No TCP, UDP or ICMP packet was seen on two clocks. The captures may not overlap, a proxy or a "
    "tunnel may lie between them, or their link type may be one that is not read."
)


class _Sightings:
    """A *visit* is all that one host saw of one packet. Visits are sorted by packet."""

    def __init__(self, found: Occurrences, clocks: Clocks, into: Pairing) -> None:
        self.seen = seen = found.keys.view(SIGHTING).ravel()
        self.times_ns, self.streams = found.events["time_ns"].copy(), found.events["stream"]
        self.hosts, self.clocks, self.into = clocks.sources[self.streams], clocks, into
        self.traces = np.unique([s.trace_name for s in clocks.streams], return_inverse=True)[1]
        # Times that keep each stream's order, whatever its clock does.
        own = np.split(self.times_ns, np.flatnonzero(np.diff(self.streams)) + 1)
        self.levels_ns = np.concatenate([np.maximum.accumulate(each) for each in own])
        self.packets, has_id, refuted = identities(seen, self.hosts)
        self.reasons = Counter({_REFUTED: refuted // 2})
        self.may_recur = in_any(self.packets, seen["marks"] & KNOWS_TIME == 0)
        self.repeated, self.cyclic, self.contested = np.zeros((3, len(seen)), bool)  # by packet
        places = numbered(self.packets, seen["way"], seen["interface"], self.traces[self.streams])
        self.repeated[self.packets[(np.bincount(places)[places] > 1) & ~has_id]] = True
        if self.may_recur.any():
            self.cyclic[self.packets] = in_cycles(seen, self.packets, self.hosts, self.levels_ns)
        self._visit()

    def _visit(self) -> None:
        """Find each visit's first sighting, and that of each way or -1. Note the repeats."""
        count, rows = int(self.hosts.max()) + 1, np.argsort(self.levels_ns, kind="stable")
        codes, visits = np.unique(self.packets * count + self.hosts, return_inverse=True)
        self.packet, self.host = np.divmod(codes, count)
        ways, firsts = self.seen["way"][rows], np.full((4, len(codes)), -1)
        for way, found in zip((0, SENT, RECEIVED), firsts, strict=False):
            own = rows[ways == way][::-1]
            found[visits[own]] = own
            again = abs(self.times_ns[own] - self.times_ns[found[visits[own]]]) > guess.BURST_NS
            self.repeated[self.packets[own[again]]] = True
        _, self.sent, self.received, self.first = _, sent, received, first = firsts
        first[visits[rows[::-1]]] = rows[::-1]
        self.repeated[self.packet[self.seen["marks"][first] & IS_REPEAT != 0]] = True
        is_sooner = self.times_ns[sent] < self.times_ns[received]
        self.is_origin = (sent >= 0) & ((received < 0) | is_sooner)
        self.has_one_origin = np.bincount(self.packet, self.is_origin)[self.packet] < 2
        self.ticks_ns = {}
        for host, own in grouped(self.hosts[rows]):
            stream = int(self.streams[rows[own[0]]])
            clock, rest_ns = self.clocks.streams[stream].clock, int(self.clocks.rests_ns[stream])
            self.ticks_ns[host] = max(rest_ns + 1, clock.tick_ns if clock else 1)

    def shared(self) -> Iterator[Ints]:
        """Yield, for each two hosts that share packets, a line of visits for each host."""
        visits = np.arange(len(self.packet))
        others = self.packet.searchsorted(self.packet, "right") - visits - 1
        both = np.array([np.repeat(visits, others), spans(visits + 1, others)])
        for _, columns in grouped(
            self.host[both[0]] * len(self.clocks.streams) + self.host[both[1]]
        ):
            yield both[:, columns]

    def _without(self, visits: Ints, chosen: Mask, reason: str) -> Ints:
        self.reasons[reason] += int(chosen.sum())
        self.contested[self.packet[visits[0, chosen]]] = True
        return visits[:, ~chosen]

    def _proved(self, visits: Ints) -> Ints:
        """Return the packets that two hosts surely share, in the order of the first."""
        own = self.first[visits[0]]
        visits = visits[:, np.lexsort((own, self.levels_ns[own]))]
        visits = self._without(visits, self.repeated[self.packet[visits[0]]], _REPEATED)
        own, others = self.first[visits]
        if (weak := self.may_recur[own]).any():
            offsets_ns = self.times_ns[others] - self.times_ns[own]
            doubtful = self.cyclic[self.packets[own]] | strays(offsets_ns)
            visits = self._without(visits, weak & doubtful, _RECURRING)
        own, others = self.first[visits]
        if (weak := self.may_recur[own]).any():
            doubtful = rotated(numbered(self.seen["flow"][own]), self.levels_ns[others])
            visits = self._without(visits, weak & doubtful, _RECURRING)
        return visits

    def pair(self, visits: Ints) -> None:
        """Round trips decide the direction, or else the hops left, or else what the hosts say."""
        ticks_ns = sum(self.ticks_ns[host] for host in self.host[visits[:, 0]].tolist())
        one, other = visits = self._proved(visits)
        rows = self.first[visits]
        own, others = (self.seen.take(each) for each in rows)
        for_many = (own["marks"] | others["marks"]) & FOR_MANY != 0  # both may be receivers
        routes = np.where(own["route"], own["route"], others["route"]) * ~for_many
        times_ns = self.times_ns[rows[0]], self.times_ns[rows[1]]
        timed, slack_ns = by_round_trips(routes, *times_ns, ticks_ns)
        hops = np.sign(own["ttl"].astype(int) - others["ttl"]) * ~for_many
        hops *= (own["ttl"] > 0) & (others["ttl"] > 0)
        said = self._says(one, other, for_many) * 1 - self._says(other, one, for_many)
        said *= self.has_one_origin[one]
        # Datagrams of two flows may be two copies of one payload, unless their answers agree.
        is_plain = (own["flags"] <= 0xFF) | (own["flow"] == others["flow"])
        hinted = np.where(hops, hops, said) * is_plain
        signs = np.where((timed == 0) | ((slack_ns > 0) & (hinted != 0)), hinted, timed)
        for sign, sender, receiver in ((1, one, other), (-1, other, one)):
            chosen = signs == sign
            sent, received = self.sent[sender], self.received[receiver]
            self.into.add(
                np.where((said == sign) & (sent >= 0), sent, self.first[sender])[chosen],
                np.where((said == sign) & (received >= 0), received, self.first[receiver])[chosen],
                slack_ns[chosen],
            )
        self._without(visits, signs == 0, _UNDIRECTED)

    def _says(self, sender: Ints, receiver: Ints, for_many: Mask) -> Mask:
        """Nothing says which of two routers had a packet first, so one must be an end of it."""
        is_sent, is_received = self.sent[sender] >= 0, self.received[receiver] >= 0
        is_last = self.sent[receiver] < 0
        starts = self.is_origin[sender] & (is_received | is_last)
        ends = is_received & is_last & (is_sent | (self.received[sender] < 0))
        said: Mask = starts | (ends & ~for_many)
        return said

    def pair_traces(self) -> None:
        """Two traces that claim one clock, and saw one end each, may be of cloned hosts."""
        split = (self.sent >= 0) & (self.received >= 0) & self.has_one_origin
        split &= ~self.repeated[self.packet]
        if split.any():  # one trace has both ends if it is loopback, or was routed
            own, ways = numbered(self.packets, self.traces[self.streams]), self.seen["way"]
            looped = self.packets[in_any(own, ways == SENT) & (ways == RECEIVED)]
            split &= ~np.isin(self.packet, looped)
        self.into.add(self.sent[split], self.received[split])


def pair_packets(found: Occurrences, clocks: Clocks, into: Pairing) -> None:
    """Pair the sightings of every two hosts, and remark on those that were set aside."""
    if not len(found):
        into.remarks.append(_NOTHING_SHARED)
        return
    sightings = _Sightings(found, clocks, into)
    for visits in sightings.shared():
        sightings.pair(visits)
    sightings.pair_traces()
    contested = np.flatnonzero(sightings.contested[sightings.packets])
    into.contest(contested, contested)
    into.remarks += [f"{n:,} packets {why}." for why, n in sightings.reasons.most_common() if n]
    if not into.remarks and not any(map(len, into.first)):
        into.remarks.append(_NOTHING_SHARED)
