"""Tell which sightings are of one packet, and which only look alike.

A segment is known by its sequence number, acknowledgement number, flags and window, and a
datagram by its payload. Translation of addresses and offload leave those alone. Where all the
sightings of one key have them, witnesses must agree too: TCP's timestamp, the payload's start,
the IP id, and the addresses and ports unless those were translated.

Without a timestamp, a packet can still come again exactly: as a keep-alive, or when a sequence
number or a datagram's counter comes round. Two hosts may then each have seen one of the two.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from unwarp.guesses import pairs as guess
from unwarp.model import Ints, Mask, Records
from unwarp.rules.sightings import IS_REPEAT, KNOWS_DIGEST, KNOWS_ID, KNOWS_TIME

_SYN = 2


def hashed(*columns: NDArray[Any]) -> NDArray[np.uint64]:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            hashes = (hashes ^ hashes >> 31) * np.uint64(factor) + column.astype(np.uint64)
    return (hashes ^ hashes >> 29) * np.uint64(0x9E3779B97F4A7C15)


def numbered(*columns: NDArray[Any]) -> Ints:
    """Return small numbers that are equal where all the columns are, by a hash of 64 bits."""
    return np.unique(hashed(*columns), return_inverse=True)[1]


def in_any(groups: Ints, chosen: Mask) -> Mask:
    """Return, for each row, whether some row of its group is chosen."""
    found = np.zeros(len(groups), bool)
    found[groups[chosen]] = True
    return found[groups]


def _varies(groups: Ints, values: NDArray[Any]) -> Mask:
    some = np.zeros(len(groups), values.dtype)
    some[groups] = values
    return in_any(groups, some[groups] != values)


def identities(seen: Records, hosts: Ints) -> tuple[Ints, Mask, int]:
    """Return each sighting's packet, whether an IP id vouches for it, and how many one refutes."""
    keys = numbered(seen["seq"], seen["ack"], seen["flags"], seen["window"])
    has_id, has_time, has_digest = (
        ~in_any(keys, seen["marks"] & mark == 0) for mark in (KNOWS_ID, KNOWS_TIME, KNOWS_DIGEST)
    )
    has_flow = ~in_any(keys, (seen["route"] == 0) | ~_varies(numbered(seen["flow"]), hosts))
    witnesses = seen["tcp_time"] * has_time, seen["digest"] * has_digest, seen["flow"] * has_flow
    alike = numbered(keys, *witnesses)
    # Some firewalls give each packet a new id. Packets that need none to be known show that.
    is_shared, routes = _varies(alike, hosts), numbered(seen["route"])
    sure = has_id & is_shared & (has_time | (seen["flags"] == _SYN))
    sure &= np.bincount(alike)[alike] <= len(np.unique(hosts))
    votes = np.bincount(routes, sure * np.where(_varies(alike, seen["id"]), 1, -1))
    has_id &= ~in_any(keys, votes[routes] > 0)
    packets = numbered(alike, seen["id"] * has_id)
    return packets, has_id & (seen["id"] != 0), int((is_shared & ~_varies(packets, hosts)).sum())


def in_cycles(seen: Records, packets: Ints, hosts: Ints, times_ns: Ints) -> Mask:
    """Return the sightings of flows that one host saw start all over again."""
    own, flows = numbered(packets, hosts), numbered(seen["flow"], hosts)
    last_ns = times_ns.copy()
    last_ns[own] = times_ns.min(initial=0)
    np.maximum.at(last_ns, own, np.where(seen["marks"] & IS_REPEAT, last_ns[own], times_ns))
    order = np.lexsort((times_ns, flows))
    firsts = order[np.sort(np.unique(own[order], return_index=True)[1])]
    ranks = np.arange(len(firsts)) - flows[firsts].searchsorted(flows[firsts])
    recurs = last_ns[own[firsts]] - times_ns[firsts] > guess.LEAST_CYCLE_NS
    counts = np.bincount(flows[firsts], recurs & (ranks < guess.CYCLE_PACKETS), len(flows))
    return in_any(packets, counts[flows] == guess.CYCLE_PACKETS)


def strays(offsets_ns: Ints) -> Mask:
    """Given in order how far apart two hosts stamped some packets, return the lone ones."""
    padded = np.pad(offsets_ns, guess.NEIGHBOURS // 2, "symmetric")
    if np.ptp(padded) <= guess.STRAY_NS:
        return np.zeros(len(offsets_ns), bool)
    usual_ns = np.sort(sliding_window_view(padded, guess.NEIGHBOURS))[:, guess.NEIGHBOURS // 2]
    lone: Mask = abs(offsets_ns - usual_ns) > guess.STRAY_NS
    return lone


def rotated(flows: Ints, times_ns: Ints) -> Mask:
    """Given packets in one host's order, return the flows whose end another saw as their start.

    Either part could be the true overlap. The other host's times must never step back.
    """
    order = np.argsort(flows, kind="stable")
    times_ns, starts = times_ns[order], np.flatnonzero(np.diff(flows[order], prepend=-1))
    spans_ns = np.maximum.reduceat(times_ns, starts) - np.minimum.reduceat(times_ns, starts)
    falls_ns = -np.diff(times_ns, prepend=times_ns[:1])
    falls_ns[starts] = 0
    worst_ns = np.maximum.reduceat(falls_ns, starts)
    found: Mask = (worst_ns > np.maximum(spans_ns // 2, guess.LEAST_CYCLE_NS))[flows]
    return found
