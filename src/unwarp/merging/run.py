"""Run a job: check the inputs, link the clocks, place and write the events, check the output."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unwarp import formats
from unwarp.checks.causality import check_pairs
from unwarp.checks.diagnose import diagnose
from unwarp.clock.widths import Gauge
from unwarp.finding import Finding, Findings
from unwarp.formats.earlier import stranger_in
from unwarp.formats.find import open_traces
from unwarp.guesses import networks as guess
from unwarp.merging import linking
from unwarp.merging.anchors import anchor
from unwarp.merging.hosts import clones
from unwarp.merging.inputs import Inputs, Unlinked, open_inputs
from unwarp.merging.job import Job
from unwarp.merging.network import Conflict, Network, solve
from unwarp.merging.nodes import Node
from unwarp.merging.placing import Placing
from unwarp.merging.result import MANY, MergedClock, MergeResult, RuleOutcome
from unwarp.merging.strays import may_stand_apart, set_apart
from unwarp.merging.undated import require_dates
from unwarp.merging.warps import Warp, ordered, unsettled
from unwarp.merging.writing import kept_in_kind, write
from unwarp.model import Ints, Request, Trace, later
from unwarp.output import check_target, staged
from unwarp.rules import Matcher, Order, Pairs, Rule, join
from unwarp.rules.matching import offered_by
from unwarp.rules.ordering import Ordering
from unwarp.rules.sightings import Sample
from unwarp.rules.ties import is_usual, resolved


def run(
    job: Job, output: Path, force: bool, executor: Executor | None = None
) -> tuple[MergeResult, Inputs]:
    stated = [list(map(Rule.parse, texts)) for texts in (job.match, job.rules)]
    check_target(output, force, job.files, stranger_in)

    inputs, evidence, rules, before, sample, linker = _linked(job, stated[0], stated[1], executor)
    nodes, kept = inputs.nodes, kept_in_kind(job, inputs)
    findings = inputs.findings
    network, refuted = _solved(nodes, linker, findings)
    del linker
    moves, stuck = _warps(
        nodes, network and replace(network, sides=None), refuted, evidence, sample
    )
    placings = [Placing(node, network, moves.get(number)) for number, node in enumerate(nodes)]
    require_dates(placings)
    with staged(output, force, job.files, stranger_in) as folder:
        write(folder, inputs, placings, kept, executor)
    for placing in placings:
        findings.extend(each for link in placing.node.links for each in link.clock_map.findings)
        findings.extend(placing.findings())

    written = open_traces([output])
    report, known = diagnose(written)[0], {finding.code for finding in findings.worst_first()}
    findings.extend(finding for finding in report.findings if finding.code not in known)
    converted = (trace for trace in inputs.hosts.wholes.values() if trace not in kept)
    if any(formats.named(trace.format).merges_in_kind for trace in converted):
        # What only its own format offers as evidence is not in the output.
        written = [trace for placing in placings for trace in placing.traces(nodes[0].name)]
    after = join(written, rules, sample)
    rests_ns = {name: ns for placing in placings for name, ns in placing.rests_ns().items()}
    proved = [each for each in after if not (is_usual(each.rule) and each.rule in evidence)]
    if broken := check_pairs(proved, rests_ns):  # within one tick, a reversal is none
        findings.extend([*broken, *stuck])
    spares = [(node, link.parent) for node in nodes for link in node.spares if network]
    roles = [rule in evidence for rule in rules for _ in rule.links()]
    result = MergeResult(
        *(report.events, report.first_ns, report.last_ns, findings.worst_first(), output),
        clocks=[_described(placing, {t.path for t in kept}, spares) for placing in placings],
        rules=list(
            map(
                RuleOutcome,
                roles,
                before,
                (Ordering.of(each, narrow=len(nodes) <= MANY) for each in after),
            )
        ),
    )
    return result, inputs


def _carried(nodes: Sequence[Node]) -> list[Rule]:
    """Return the evidence that the traces of two clocks carry, if one of those has no other."""
    offers = {node: offered_by(node.streams) for node in nodes}
    counts = Counter(rule for own in offers.values() for rule in own)
    needed = (rule for node in nodes[1:] if not (node.link or node.stated) for rule in offers[node])
    return [rule for rule in needed if counts[rule] > 1]


def _placed_traces(
    nodes: Sequence[Node], placed: Collection[Node], network: Network | None = None
) -> list[Trace]:
    """Return all the traces, with those of some clocks placed on the reference."""
    return [
        trace
        for node in nodes
        for trace in (
            Placing(node, network).traces(nodes[0].name) if node in placed else node.traces
        )
    ]


class _Linked(NamedTuple):
    inputs: Inputs
    evidence: list[Rule]
    rules: list[Rule]  # all of them
    before: list[Ordering]
    sample: Sample
    linker: linking.Linker


def _linked(
    job: Job,
    matched: Sequence[Rule],
    others: Sequence[Rule],
    executor: Executor | None,
    cloned: Collection[str] = (),
) -> _Linked:
    """Open the inputs and link every clock, or raise."""
    inputs = open_inputs(job, cloned)
    nodes, placed = inputs.nodes, list[Node]()
    streams = [stream for node in nodes for stream in node.streams]
    matched, others = ([resolved(rule, streams) for rule in own] for own in (matched, others))
    evidence = list(dict.fromkeys(matched or _carried(nodes)))
    rules = list(dict.fromkeys([*evidence, *others]))
    matcher = first = Matcher(_placed_traces(nodes, []), rules)
    linker = linking.Linker(nodes, executor)
    while True:
        links = matcher.links(evidence)
        certain = [link for link in links if not is_usual(link.rule)]
        if more := clones(job.hosts, inputs.hosts, certain).difference(cloned):
            return _linked(job, matched, others, executor, {*cloned, *more})
        linker.link(messages := linking.messages_in(links, nodes, placed))
        for node in nodes:
            if node not in placed:
                anchor(node, nodes, links)
        joined = [node for node in nodes if linking.reaches(node, nodes[0])]
        strays = [node for node in nodes if node not in joined]
        if strays and messages and may_stand_apart(strays):
            inputs.findings.add(set_apart(strays, nodes[0], messages))
            linker.link(messages)
            strays = []
        if not strays:
            return _Linked(
                inputs, evidence, rules, _as_given(first, nodes, rules), first.sample, linker
            )
        # A device's events are evidence for others only once they have times and bounds.
        devices = [node for node in joined if node.is_device]
        if devices == placed or not evidence:
            error = linking.unlinked_error(strays, nodes[0], links)
            raise Unlinked.of(error, inputs, strays, evidence)
        placed, matcher = devices, Matcher(_placed_traces(nodes, devices), evidence, first.sample)


def _as_given(matcher: Matcher, nodes: Sequence[Node], rules: Sequence[Rule]) -> list[Ordering]:
    """Judge the rules with no map: a device counts its nominal rate from its first event."""
    names = [stream.trace_name for stream in matcher.clocks.streams]
    shifts_ns = np.zeros(len(names), np.int64)
    for node in nodes:
        if rules and node.is_device and not node.is_retimed:
            (trace,) = Placing(node).traces(node.name)
            first = next(trace.streams[0].batches(Request())).events[0]
            shifts_ns[names.index(trace.name)] = first["time_ns"]
    one_clock = replace(matcher.clocks, timelines=np.zeros_like(matcher.clocks.timelines))

    def shifted(pairs: Pairs) -> Pairs:
        for events in (pairs.first, pairs.second):
            by_ns = shifts_ns.take(events["stream"])
            for column in ("time_ns", "earliest_ns", "latest_ns") if by_ns.any() else ():
                events[column] = later(events[column].copy(), by_ns)
        return replace(pairs, clocks=one_clock)

    return [Ordering.of(map(shifted, link)) for link in matcher.links(rules)]


def _solved(
    nodes: Sequence[Node], linker: linking.Linker, findings: Findings
) -> tuple[Network | None, set[frozenset[Node]]]:
    """Return the joint solution, and the pairs of clocks whose links it leaves out."""
    refuted: set[frozenset[Node]] = set()
    while isinstance(found := solve(nodes), Conflict):
        findings.add(found.finding)
        if not found.ends or len(refuted) == guess.MOST_CONFLICTS:
            return None, refuted
        refuted.add(frozenset(found.ends))
        linker.relink(refuted)
    return found, refuted


def _warps(
    nodes: Sequence[Node],
    network: Network | None,
    refuted: Collection[frozenset[Node]],
    evidence: Sequence[Rule],
    sample: Sample,
) -> tuple[Mapping[int, Warp], list[Finding]]:
    """Return what each clock needs so that messages go forwards, and a finding if some won't."""

    def ends(pairs: Pairs) -> Ints:
        senders, receivers = linking.node_numbers(pairs, nodes)
        columns = [senders, pairs.first["time_ns"], receivers, pairs.received_ns()]
        is_kept = (senders != receivers) & (pairs.verdicts() != Order.REVERSED)
        for pair in refuted:
            numbers = list(map(nodes.index, pair))
            is_kept &= ~(np.isin(senders, numbers) & np.isin(receivers, numbers))
        return np.array(columns).compress(is_kept, 1)

    if not (evidence := [rule for rule in evidence if not is_usual(rule)]):
        return {}, []
    placed = _placed_traces(nodes, set(nodes), network)
    parts = (part for link in join(placed, evidence, sample) for part in link.evidence())
    senders, sent_ns, receivers, received_ns = messages = np.hstack(list(map(ends, parts)))
    moves = ordered(senders, sent_ns, receivers, received_ns, reference=0)
    return moves, unsettled(messages, moves, [node.name for node in nodes])


def _described(
    placing: Placing, unsorted: Collection[Path], spares: Sequence[tuple[Node, Node]]
) -> MergedClock:
    node, tallies = placing.node, placing.tallies.values()
    is_sorted = not all(trace.path in unsorted for trace in node.traces)
    chain = [link for link in node.chain() if not link.is_apart]
    return MergedClock(
        node.name,
        traces=tuple(trace.name for trace in node.traces),
        path=tuple(link.parent.name for link in chain),
        map=chain[0].clock_map if chain else None,
        placed_events=sum(tally.events for tally in tallies) * bool(chain),
        extrapolated_events=sum(tally.outside for tally in tallies) * bool(chain),
        reordered_events=sum(tally.reordered for tally in tallies) * is_sorted,
        notes=tuple(node.notes),
        widths=Gauge.read(tally.gauge for tally in tallies),
        other_links=sum(placing.node in pair for pair in spares),
        is_related=not node.is_apart,
    )
