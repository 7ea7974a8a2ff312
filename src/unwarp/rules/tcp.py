"""The built-in rule `tcp`: one host sees a packet before another does.

A packet that one host saw twice is ambiguous: a retransmission or a duplicate acknowledgement
looks like the original, which may not have been recorded. Sightings in one burst, on different
interfaces or with one IP id, count as the first of them.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from unwarp.guesses import pairs as guess
from unwarp.model import Ints, Mask
from unwarp.rules.clocks import Clocks
from unwarp.rules.direction import by_round_trips
from unwarp.rules.identity import identities, in_any, in_cycles, numbered, rotated, strays
from unwarp.rules.occurrences import Occurrences
from unwarp.rules.pairing import Pairing
from unwarp.rules.sightings import FOR_MANY, IS_REPEAT, KNOWS_TIME, RECEIVED, SENT, SIGHTING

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


@dataclass(frozen=True)
class _Host:
    """For each packet, the row of a host's first sighting, or -1."""

    first: Ints
    sent: Ints
    received: Ints
    is_origin: Mask
    tick_ns: int


class _Sightings:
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

    def _firsts(self, rows: Ints) -> Ints:
        firsts = np.full(len(self.seen), -1)
        firsts[self.packets[rows[::-1]]] = rows[::-1]
        return firsts

    def host(self, number: int) -> _Host:
        """Return what a host saw, and note what it saw again."""
        rows = np.flatnonzero(self.hosts == number)
        rows = rows[np.argsort(self.levels_ns[rows], kind="stable")]
        ways, by_way = self.seen["way"][rows], []
        for own in (rows[ways == way] for way in (0, SENT, RECEIVED)):
            by_way.append(self._firsts(own))
            firsts = by_way[-1][self.packets[own]]
            again = abs(self.times_ns[own] - self.times_ns[firsts]) > guess.BURST_NS
            self.repeated[self.packets[own[again]]] = True
        first, (_, sent, received) = self._firsts(rows), by_way
        self.repeated |= (first >= 0) & (self.seen["marks"][first] & IS_REPEAT != 0)
        is_origin = (sent >= 0) & ((received < 0) | (self.times_ns[sent] < self.times_ns[received]))
        stream = int(self.streams[rows[0]])
        clock = self.clocks.streams[stream].clock
        tick_ns = max(int(self.clocks.rests_ns[stream]) + 1, clock.tick_ns if clock else 1)
        return _Host(first, sent, received, is_origin, tick_ns)

    def _without(self, packets: Ints, chosen: Mask, reason: str) -> Ints:
        self.reasons[reason] += int(chosen.sum())
        self.contested[packets[chosen]] = True
        return packets[~chosen]

    def _proved(self, one: _Host, other: _Host) -> Ints:
        """Return the packets that two hosts surely share, in the order of the first."""
        packets = np.flatnonzero((one.first >= 0) & (other.first >= 0))
        packets = packets[np.lexsort((one.first[packets], self.levels_ns[one.first[packets]]))]
        packets = self._without(packets, self.repeated[packets], _REPEATED)
        if (weak := self.may_recur[one.first[packets]]).any():
            offsets_ns = self.times_ns[other.first[packets]] - self.times_ns[one.first[packets]]
            doubtful = self.cyclic[packets] | strays(offsets_ns)
            packets = self._without(packets, weak & doubtful, _RECURRING)
        if (weak := self.may_recur[own := one.first[packets]]).any():
            flows = numbered(self.seen["flow"][own])
            doubtful = rotated(flows, self.levels_ns[other.first[packets]])
            packets = self._without(packets, weak & doubtful, _RECURRING)
        return packets

    def pair(self, one: _Host, other: _Host, origins: Ints) -> None:
        """Round trips decide the direction, or else the hops left, or else what the hosts say."""
        packets = self._proved(one, other)
        rows = one.first[packets], other.first[packets]
        own, others = (self.seen.take(each) for each in rows)
        for_many = (own["marks"] | others["marks"]) & FOR_MANY != 0  # both may be receivers
        routes = np.where(own["route"], own["route"], others["route"]) * ~for_many
        times_ns = self.times_ns[rows[0]], self.times_ns[rows[1]]
        timed, slack_ns = by_round_trips(routes, *times_ns, one.tick_ns + other.tick_ns)
        hops = np.sign(own["ttl"].astype(int) - others["ttl"]) * ~for_many
        hops *= (own["ttl"] > 0) & (others["ttl"] > 0)
        said = _says(one, other, packets, for_many) * 1 - _says(other, one, packets, for_many)
        said *= origins[packets] < 2
        # Datagrams of two flows may be two copies of one payload, unless their answers agree.
        is_plain = (own["flags"] <= 0xFF) | (own["flow"] == others["flow"])
        hinted = np.where(hops, hops, said) * is_plain
        signs = np.where((timed == 0) | ((slack_ns > 0) & (hinted != 0)), hinted, timed)
        for sign, sender, receiver in ((1, one, other), (-1, other, one)):
            chosen, as_said = packets[signs == sign], (said == signs)[signs == sign]
            sent, received = sender.sent[chosen], receiver.received[chosen]
            self.into.add(
                np.where(as_said & (sent >= 0), sent, sender.first[chosen]),
                np.where(as_said & (received >= 0), received, receiver.first[chosen]),
                slack_ns[signs == sign],
            )
        self._without(packets, signs == 0, _UNDIRECTED)

    def pair_traces_of(self, host: _Host, origins: Ints) -> None:
        """Two traces that claim one clock, and saw one end each, may be of cloned hosts."""
        split = (host.sent >= 0) & (host.received >= 0) & ~self.repeated & (origins < 2)
        if split.any():  # one trace has both ends if it is loopback, or was routed
            own, ways = numbered(self.packets, self.traces[self.streams]), self.seen["way"]
            split[self.packets[in_any(own, ways == SENT) & (ways == RECEIVED)]] = False
        self.into.add(host.sent[split], host.received[split])


def _says(sender: _Host, receiver: _Host, packets: Ints, for_many: Mask) -> Mask:
    """Nothing says which of two routers had a packet first, so one must be an end of its path."""
    is_sent, is_received = sender.sent[packets] >= 0, receiver.received[packets] >= 0
    starts = sender.is_origin[packets] & (is_received | (receiver.sent[packets] < 0))
    ends = is_received & (receiver.sent[packets] < 0) & (is_sent | (sender.received[packets] < 0))
    return starts | (ends & ~for_many)


def pair_packets(found: Occurrences, clocks: Clocks, into: Pairing) -> None:
    """Pair the sightings of every two hosts, and remark on those that were set aside."""
    if not len(found):
        into.remarks.append(_NOTHING_SHARED)
        return
    sightings = _Sightings(found, clocks, into)
    hosts = [sightings.host(number) for number in np.unique(sightings.hosts).tolist()]
    origins = np.sum([host.is_origin for host in hosts], axis=0)
    for one, other in combinations(hosts, 2):
        sightings.pair(one, other, origins)
    for host in hosts:
        sightings.pair_traces_of(host, origins)
    contested = np.flatnonzero(sightings.contested[sightings.packets])
    into.contest(contested, contested)
    into.remarks += [f"{n:,} packets {why}." for why, n in sightings.reasons.most_common() if n]
    if not into.remarks and not any(map(len, into.first)):
        into.remarks.append(_NOTHING_SHARED)
