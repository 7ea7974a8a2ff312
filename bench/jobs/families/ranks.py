"""The ranks of a training job, through `merge`. The truth is the first rank's clock."""

import json
from itertools import accumulate, pairwise

from jobs import clocks, damage
from jobs.clocks import MS, SECOND, US, log_uniform
from jobs.formats.base import TODAY_NS, File
from jobs.truth import Job
from support import profiles
from support.profiles import Call

_FAULTS = ("cut", "garble", "early GPU", "one name", "late start", "lost kernels", "only sends")
_OPERATIONS = ("allreduce", "allreduce", "_allgather_base", "broadcast", "reduce", "send")


def _calls(random, count, generation, fault):
    """The oldest files name no groups, so their jobs have one."""
    if fault == "only sends":
        return [Call("send")]
    groups = [None] * 3 + [
        tuple(range(n, count, 2)) for n in (0, 1) if count > 3 and generation > 2022
    ]
    calls = [
        Call(random.choice(_OPERATIONS), random.choice(groups), random.randrange(2))
        for _ in range(random.randrange(5))
    ]
    return [Call(), *calls]


def draw(random, folder):
    job, fault = Job("merge ranks"), random.choice(_FAULTS) if random.random() < 0.5 else None
    count, generation = random.choice((2, 2, 3, 4, 6)), random.choice(profiles.GENERATIONS)
    calls, slowest_ns = (
        _calls(random, count, generation, fault),
        int(log_uniform(random, 20 * US, 50 * MS)),
    )
    ranks = profiles.training(random, count, random.randint(3, 8), calls, 1, slowest_ns)
    span_ns, per_host = max(ranks[0][-1].end, 1), random.choice((1, 1, 2))
    hosts = [clocks.crystal(random, SECOND) for _ in range(0, count, per_host)]
    if is_steered := random.random() < 0.5:
        hosts = [clocks.steered(random, clock, span_ns) for clock in hosts]
    has_names, culprit = fault == "one name" or random.random() < 0.5, random.randrange(1, count)
    job.formats.append("chrome")
    job.story += [
        f"{count} ranks of {generation}, {per_host} to a host, {has_names=}, {fault}",
        f"{calls}",
    ]

    for rank, records in enumerate(ranks):
        own, early_ns = fault if rank == culprit else None, 0
        if own == "late start":  # by a whole step, as its schedule would
            records = records[1 + next(at for at, r in enumerate(records) if "Step" in r.name) :]
        elif own == "lost kernels":
            records = [r for r in records if "nccl" not in r.name or random.random() < 0.9]
            job.blame(own, words=["nothing relates"])
        elif own == "early GPU":
            early_ns = int(log_uniform(random, 20 * US, 5 * MS))
        name = "localhost" if fault == "one name" else f"node{rank // per_host}" * has_names

        def reading_ns(instant, is_gpu, clock=hosts[rank // per_host], early_ns=early_ns):
            return TODAY_NS + int(clock.reading_ns(instant)) - early_ns * is_gpu

        groups = [call.group for call in calls if call.group]
        start, lines, end = profiles.lines_of(
            records, reading_ns, generation, rank, count, name, groups
        )
        file = _written(
            job, folder / f"rank{rank}.json", rank, records, start, lines, end, hosts[0]
        )
        job.moved |= file.spans.keys() if rank else set()
        damage.spoil(random, job, own, [file])
    for begins in (job.moved, job.spoiled, job.at_risk):
        begins |= {each + 1 for each in begins} & job.times.keys()
    if fault == "only sends":
        job.blame(fault, words=["SendRecv"])
    flags = ["--no-daemon"] * (not is_steered and random.random() < 0.5)
    job.commands = [["merge", *(f"rank{n}.json" for n in range(count)), "-o", "merged", *flags]]
    job.result, job.slack_ns = "merged", 1000 if generation == 2022 else 2
    return job


def _written(job, path, rank, records, start, lines, end, reference):
    """Give each record its number as an argument, and each of its stamps an identity."""
    names = [f'"name": "{each.name}' for each in records]
    marks = [f'"args": {{"n": {at}}}, ' if r.end is None else "" for at, r in enumerate(records)]
    lines = [
        line.replace(
            '"args": {', f'"args": {{"n": {at}' + ", " * ('"args": {}' not in line)
        ).replace(name, mark + name)
        for at, (line, name, mark) in enumerate(zip(lines, names, marks, strict=True))
    ]
    path.write_text("".join([start, *lines, end]))
    file, begun = File(path, {}), {}
    edges = pairwise(accumulate(map(len, lines), initial=len(start)))
    for at, (record, (first, last)) in enumerate(zip(records, edges, strict=True)):
        file.spans[ident := 10**6 * (rank + 1) + 2 * at] = first + len("\n  "), last - len(",")
        for side, instant in enumerate(profiles.instants([record])):
            job.times[ident + side] = TODAY_NS, float(reference.reading_ns(instant))

    def identify(event):
        fields = event["fields"]
        if event["name"].endswith(".end"):
            return begun[fields["slice"]] + 1
        begun[fields.get("slice")] = ident = (
            10**6 * (rank + 1) + 2 * json.loads(fields["args"])["n"]
        )
        return ident

    job.readers[path.stem] = identify
    return file
