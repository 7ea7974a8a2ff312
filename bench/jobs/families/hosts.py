"""Two to four hosts, through `merge`. The truth is the first host's clock at each instant."""

from collections import Counter
from dataclasses import replace
from itertools import product

from jobs import clocks, damage, traffic, unseen
from jobs.clocks import MS, SECOND, US, log_uniform
from jobs.families import faults
from jobs.families.host import Host
from jobs.formats.captures import Capture
from jobs.formats.ctf import Ctf, Ctf2, KernelTcp
from jobs.formats.ftrace import Dat, Text
from jobs.formats.ktrace import Ktrace
from jobs.formats.logs import Log
from jobs.formats.tables import Timed
from jobs.traffic import RECEIVE, SEND
from jobs.truth import Job

_FORMATS = (Ctf, Ctf, Ctf2, Dat, Text, Ktrace, Timed, Log)
_FAULTS = (
    *faults.CLOCK_FAULTS,
    *faults.LIMIT_FAULTS,
    *("cut", "garble", "swap", "no --match", "misspelt key", "island"),
)


def draw(random, folder):
    job, fault = Job("merge hosts"), random.choice(_FAULTS) if random.random() < 0.5 else None
    if random.random() < 0.06:
        return _draw_same_clock(random, job, folder)
    kinds = random.choice((_FORMATS, _FORMATS, _FORMATS, (KernelTcp,), (Capture,), (Capture,)))
    names = ("alpha", "beta", "gamma", "delta")[: random.choice((2, 2, 2, 3, 3, 4))]
    hosts = [Host.drawn(random, name, random.choice(kinds)(random)) for name in names]
    for number, form in enumerate(host.form for host in hosts if Capture in kinds):
        form.number, form.protocol, form.version = (
            number,
            hosts[0].form.protocol,
            hosts[0].form.version,
        )
    span_ns, flags = int(log_uniform(random, SECOND, 300 * SECOND)), []
    culprit = random.choice(hosts[fault in ("reset", "island") :])
    if random.random() < 0.5 and fault != "false --no-daemon":
        for host in hosts:
            host.clock = clocks.steered(random, host.clock, span_ns)
    elif fault not in faults.CLOCK_FAULTS + faults.LIMIT_FAULTS and random.random() < 0.5:
        flags.append("--no-daemon")
    if fault in faults.CLOCK_FAULTS:
        culprit.clock, flags = faults.upset(random, job, culprit.clock, fault, span_ns)

    links = [(hosts[a], hosts[b]) for a, b in traffic.links(random, len(hosts))]
    if fault == "island":
        links = [link for link in links if all(host is not culprit for host in link)]
    messages = _talk(random, job, hosts, links, span_ns)
    if Capture in kinds and not all(_has_sender(*link, messages) for link in links):
        job.blame("packets that show no direction", words=["no known sender"])
    if islands := _islands(hosts, messages):
        job.blame("a host with no messages", words=islands)
    paths = [
        _write(random, job, folder, host, fault if host is culprit else None) for host in hosts
    ]
    origin_ns = paths[0].origin_ns
    job.expect(hosts[0].records, origin_ns, hosts[0].form.times_ns(hosts[0].records))
    for host in hosts[1:]:
        readings = hosts[0].clock.reading_ns([each.instant for each in host.records])
        job.expect(host.records, origin_ns, readings, are_moved=True)

    evidence = [_evidence(*link, messages) for link in links]
    stated = faults.state_latency(random, job, fault, evidence)
    is_ambiguous = any(cause.name == "ambiguous keys" for cause in job.causes)
    usable = _unambiguous(hosts, messages) if is_ambiguous else messages
    touched = [
        _evidence(*link, usable)
        for link in links
        if fault in faults.LIMIT_FAULTS or any(host is culprit for host in link)
    ]
    faults.decide_unseen(job, fault, touched, stated)
    job.tightest_ns = evidence[0].tightest_ns if len(hosts) == 2 and evidence else None
    flags += faults.latency_flags(stated) + _matches(job, hosts, messages, fault)
    job.commands = [["merge", *(each.path.name for each in paths), "-o", "merged", *flags]]
    job.result, job.slack_ns = "merged", 2
    return job


def _draw_same_clock(random, job, folder):
    """An application's trace and ftrace's, which --same-clock says count one clock."""
    first, second = (form(random) for form in (Ctf, random.choice((Dat, Text))))
    first.use("full")
    first.hz, second.clock = SECOND, "mono"
    clock, span_ns = clocks.crystal(random, SECOND), int(log_uniform(random, SECOND, 60 * SECOND))
    offset_ns = random.choice((0, 0, -1, 1)) * log_uniform(random, 10 * US, 10 * SECOND)
    other = replace(clock, hz=second.hz, start_ns=clock.start_ns + offset_ns)
    hosts = [Host("alpha", first, clock), Host("beta", second, other)]
    messages = _talk(random, job, hosts, [hosts], span_ns)
    paths = [_write(random, job, folder, host, None) for host in hosts]
    for host in hosts:
        stamps_ns = [
            each - offset_ns * (host is hosts[1]) for each in host.form.times_ns(host.records)
        ]
        job.expect(host.records, paths[0].origin_ns, stamps_ns)
    if offset_ns:
        job.blame("false --same-clock", ("causality", "clock-mismatch"), ["--same-clock"])
        sent = [(host, each.key) for host in hosts for each in host.records if each.kind == SEND]
        # A reversed pair with a reused key is what a full queue gives: an answer, then a new use.
        if len(set(sent)) < len(sent) or _evidence(*hosts, messages).allows_no_offset():
            job.unseen = unseen.SKEW
    names, rule = [each.path.name for each in paths], "send < receive by key"
    job.commands = [["merge", names[0], "--same-clock", names[1], "-o", "merged", "--rule", rule]]
    job.result = "merged"
    return job


def _talk(random, job, hosts, links, span_ns):
    """Give the hosts their records. Return each message as (sender, record, receiver, record)."""
    make, messages, rhythm = traffic.Records(), [], random.choice(traffic.RHYTHMS)
    tags = random.choice((None, None, None, None, 16, 64))  # keys before they are used again
    is_tcp = not isinstance(hosts[0].form, _FORMATS)
    for number, (caller, server) in enumerate(links):
        ways = random.choice(("calls", "calls", "both ways", "both ways", "one way"))
        there, back = (traffic.Path.drawn(random, 5 * US, 2 * MS) for _ in range(2))
        has_one_rule = not is_tcp and caller.form.words == server.form.words
        shares_key = random.random() < 0.5 and ways == "calls" and has_one_rule
        job.story.append(f"{caller.name} and {server.name}: {ways}, {there}, {back}")
        count = random.randint(40, 200) * 2 // (1 + len(links))
        for turn, at in enumerate(traffic.instants(random, rhythm, count, span_ns)):
            key = 10_000 * (2 * number + 1) + turn % (tags or count)
            sent = make.new(at, SEND, key)
            received = make.new(at + there.delay(random), RECEIVE, key)
            messages.append((caller, sent, server, received))
            if ways != "one way":
                wait_ns = random.uniform(US, 300 * US if ways == "calls" else span_ns / count)
                sent = make.new(received.instant + wait_ns, SEND, key + 10_000 * (not shares_key))
                received = make.new(sent.instant + back.delay(random), RECEIVE, sent.key)
                messages.append((server, sent, caller, received))
    for serial, (sender, sent, receiver, received) in enumerate(messages, 1):
        sent.route = received.route = hosts.index(sender), hosts.index(receiver), serial
    missing, is_late = random.choice((0, 0, 0.02, 0.2)), random.random() < 0.4
    for host in hosts:
        own = [m[1] for m in messages if m[0] is host] + [m[3] for m in messages if m[2] is host]
        own += map(make.new, traffic.instants(random, "random", 60, span_ns))
        host.records = traffic.recorded(
            random, own, traffic.window(random, span_ns, is_late), missing
        )
    job.story.append(
        f"{rhythm} traffic for {span_ns / SECOND:.3f} s, {tags=}, {missing=}, {is_late=}"
    )
    if tags and (rhythm == "steady" or is_tcp):  # nothing tells one use of a key from the next
        job.blame("ambiguous keys", words=["ambiguous"])
    kept = {each for host in hosts for each in host.records}
    return [each for each in messages if each[1] in kept and each[3] in kept]


def _unambiguous(hosts, messages):
    uses = Counter((host, each.kind, each.key) for host in hosts for each in host.records)
    return [m for m in messages if uses[m[0], SEND, m[1].key] == uses[m[2], RECEIVE, m[3].key] == 1]


def _has_sender(first, second, messages):
    """Whether two captures show who sent what: by replies, or by a link type that records it."""
    senders = {each[0] for each in messages if {each[0], each[2]} == {first, second}}
    return len(senders) == 2 or "cooked" in first.form.link + second.form.link


def _islands(hosts, messages):
    """Return the names of the hosts that no chain of recorded messages joins to the first."""
    joined, links = {hosts[0].name}, [{each[0].name, each[2].name} for each in messages]
    for _ in hosts:
        joined = joined.union(*(link for link in links if link & joined))
    return [host.name for host in hosts if host.name not in joined]


def _write(random, job, folder, host, fault):
    streams = host.streams(random)
    host.widen_stamps(streams)
    host.name_its_clock()
    if host.form.period and host.clock.steps:  # what narrow stamps make of a step is `fix`'s job
        host.form.use("full")
    host.form.extends_falls = True
    host.form.stamp(host.records, host.clock)
    if fault == "swap" and not isinstance(host.form, KernelTcp):
        damage.swap(random, random.choice(streams))
        job.blame("swapped records", ("backward-step", "event-outside-packet"))
    written = host.form.write(folder / host.name, streams)
    damage.spoil(random, job, fault, written.files)
    host.tell(job)
    job.readers[host.name] = host.form.identify
    return written


def _evidence(first, second, messages):
    evidence = faults.Evidence((second.tick_ns, first.tick_ns))
    for sender, sent, receiver, received in messages:
        if {sender.name, receiver.name} == {first.name, second.name}:
            own, other = (sent, received) if sender is second else (received, sent)
            stamps_ns = *second.form.times_ns([own]), *first.form.times_ns([other])
            evidence.add(sender is second, *stamps_ns, received.instant - sent.instant)
    return evidence


def _matches(job, hosts, messages, fault):
    """Return a --match for each pair of names that some message has at its ends."""
    if isinstance(hosts[0].form, Capture):
        return []
    if fault == "no --match":
        job.blame(fault, words=["--match"])
        return []
    if isinstance(hosts[0].form, KernelTcp):
        return ["--match", "tcp"]
    ends = {(m[0].form.words[SEND], m[2].form.words[RECEIVE]) for m in messages}
    ends = ends or set(product([hosts[0].form.words[SEND]], [hosts[1].form.words[RECEIVE]]))
    rules = [f"{a} < {b} by {x if x == y else f'{x}={y}'}" for (a, x), (b, y) in sorted(ends)]
    if fault == "misspelt key":
        rules[0] = rules[0].rpartition(" ")[0] + " kye"
        job.blame(fault, words=["kye"])
    return [word for rule in rules for word in ("--match", rule)]
