"""Give a device the rate and the width that its job leaves out, from its evidence and its log."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from unwarp.clock import settings
from unwarp.clock.epochs import split
from unwarp.clock.evidence import Evidence
from unwarp.errors import UnwarpError
from unwarp.merging.devices import count_nominally
from unwarp.merging.job import Device
from unwarp.merging.nodes import Node
from unwarp.rules import Rule, match

if TYPE_CHECKING:
    from unwarp.tables.device import DeviceStream


def settle(
    device: Device,
    node: Node,
    log: "DeviceStream | None",
    hosts: Sequence[Node],
    rules: Sequence[str],
) -> None:
    """A saved map has settled both. Without any evidence, linking the clock will say so."""
    host, rows = node.stated or (None, None)
    needs_rate = device.hz is None and not (rows and rows.in_ns) and not (log and log.hz)
    may_wrap = not node.limits.states_bits and log is not None and not log.is_ordered
    if not (node.link or rows) and (needs_rate or may_wrap):
        host, rows = _matched(node, hosts, rules)
    if node.link or not (host and rows):
        if needs_rate and rules and not node.link:
            cause = "the counter's rate is not stated, and no pair with a host's event shows it"
            raise UnwarpError(device.path or node.name, cause, settings.STATE_HZ)
        return
    if needs_rate:
        node.hz, node.limits = settings.found_rate(rows, node.limits)
    node.limits = settings.with_found_bits(rows, node.limits, node.hz)
    if log and not node.limits.states_bits:
        _narrow(node, log, rows, host)
    if log:
        count_nominally(node)


def _narrow(node: Node, log: "DeviceStream", rows: Evidence, host: Node) -> None:
    """Take the log's width, if it holds fewer bits than the evidence."""
    if log.is_ordered and log.largest_ticks >= int(rows.ticks.view(np.uint64).min()):
        return
    seen = settings.Readings(ticks for _, ticks in log.stamped())
    limits = replace(node.limits, bits=seen.width) if seen.wraps else node.limits
    if runs := split(rows, limits, node.hz)[0]:
        spans = [(r.origin + int(r.rows.ticks[0]), r.origin + int(r.rows.ticks[-1])) for r in runs]
        lead_ns = int(runs[0].rows.host_ns[0]) - host.first_ns()
        bits = settings.log_bits(seen, spans, node.hz, log.table.source.label, lead_ns)
        if bits and bits < node.limits.bits:
            node.limits = replace(node.limits, bits=bits)


def _matched(
    node: Node, hosts: Sequence[Node], rules: Sequence[str]
) -> tuple[Node | None, Evidence | None]:
    """Return the host that has the most pairs with a device, and those pairs."""
    traces = [trace for each in (*hosts, node) for trace in each.traces]
    owners = np.array([at for at, each in enumerate((*hosts, node)) for _ in each.streams])
    parts: dict[Node, list[Evidence]] = {}
    for link in (link for rule in rules for link in Rule.parse(rule).links()):
        with suppress(UnwarpError):  # it may name the events of another device
            (pairs,) = match(traces, [link])
            for is_sent in (False, True):
                own, other = (pairs.first, pairs.second)[:: 1 if is_sent else -1]
                for at, host in enumerate(hosts):
                    rows = (owners[own["stream"]] == len(hosts)) & (owners[other["stream"]] == at)
                    ends = (own["ticks"][rows], other["time_ns"][rows])[:: 1 if is_sent else -1]
                    parts.setdefault(host, []).append(Evidence.messages(not is_sent, *ends))
    wholes = ((host, Evidence.combined(each).named(node.name)) for host, each in parts.items())
    return max(wholes, key=lambda each: len(each[1]), default=(None, None))
