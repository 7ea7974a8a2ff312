"""The spans of a few machines, in one file or several, through `merge` or `check` and `fix`."""

from dataclasses import replace
from types import SimpleNamespace

from jobs import clocks, traffic
from jobs.clocks import MS, SECOND, US, log_uniform
from jobs.fleet import Fleet, stamp
from jobs.formats.base import TODAY_NS
from jobs.formats.spans import WRITERS, identify, identity
from jobs.truth import Job

_NAMES = ("alpha", "beta", "gamma", "delta", "kappa", "omega")


def draw(random, folder):
    is_merge = random.random() < 0.6
    job, names = Job(f"{'merge' if is_merge else 'fix'} spans"), _NAMES[: random.randint(2, 6)]
    span_ns, rhythm = int(log_uniform(random, SECOND, 600 * SECOND)), random.choice(traffic.RHYTHMS)
    shares = {
        "late_share": random.choice((0, 0.05, 0.3)),
        "queue_share": random.choice((0, 0, 0.3)),
    }
    instants = traffic.instants(random, rhythm, int(log_uniform(random, 3, 80)), span_ns)
    spans = Fleet.drawn(random, names, **shares).requests(random, instants)
    lost = random.choice((0, 0, 0.1))
    spans = spans[:1] + [span for span in spans[1:] if random.random() >= lost]
    own = {name: _clock(random, span_ns, is_merge) for name in names}
    stamp(spans, own, TODAY_NS)
    job.story += [f"{len(spans)} spans in {span_ns / SECOND:.3f} s, {rhythm}, {shares}, {lost=}"]
    job.story += [f"{name}: {clock}" for name, clock in own.items()]
    paths, unit_ns = _write(random, job, folder, spans)
    job.readers[None] = identify
    for span in spans:
        records = [SimpleNamespace(ident=identity(span.ident, n)) for n in range(len(span.stamps))]
        is_moved = is_merge and span.machine != names[0]
        stamps_ns = [each // unit_ns * unit_ns - TODAY_NS for each in span.stamps]
        readings_ns = own[names[0]].reading_ns(span.instants) if is_moved else stamps_ns
        job.expect(records, TODAY_NS, readings_ns, is_moved)
    kept = set(spans)
    calls = [s for s in spans if s.parent in kept and s.parent.machine != s.machine]
    early_ns = [(s.parent.stamps[0] - s.stamps[0], own[s.machine].tick_ns) for s in calls]
    if any(ns > 0 for ns, _ in early_ns) and not is_merge:
        job.blame("skew", ("causality", "clock-mismatch"))
        job.must_alarm = any(ns > tick_ns + unit_ns for ns, tick_ns in early_ns)
        job.times, job.readers[None] = {}, lambda _: 0  # bench/spans.py scores the new times
    elif not is_merge and any(abs(own[span.machine].start_ns) >= MS for span in spans):
        job.blame("a clock that is off, but reverses no call", ("clock-mismatch",))
    if is_merge:
        job.commands = [["merge", *paths, "--reference", names[0], "-o", "out"]]
        if {span.machine for span in spans} - _linked(names[0], calls):
            job.blame("a machine with no calls", ("causality",), ["nothing relates"])
    else:
        job.commands = [["check", *paths], ["fix", *paths, "-o", "out/"]]
    job.result, job.slack_ns = "out", 2
    return job


def _clock(random, span_ns, is_free):
    """A clock that is not free is kept by a daemon, or is one of the few that are not."""
    clock = replace(clocks.crystal(random, random.choice((SECOND,) * 4 + (1000,))), start_ns=0)
    if is_free or random.random() < 0.2:
        clock = clocks.steered(random, clock, span_ns) if random.random() < 0.5 else clock
        return replace(clock, start_ns=random.choice((-1, 1)) * log_uniform(random, MS, 10**12))
    return replace(clock, ppm=0, wander_ppm=0, start_ns=random.uniform(-40, 40) * US)


def _write(random, job, folder, spans):
    """Files hold a machine each, or a stretch of time each."""
    name = random.choice(sorted(WRITERS))
    (text_of, unit_ns), half = WRITERS[name], len(spans) // 2
    machines = dict.fromkeys(span.machine for span in spans)
    by_machine = [[span for span in spans if span.machine == each] for each in machines]
    parts = random.choice(([spans], [spans], by_machine, [spans[:half], spans[half:]]))
    paths = [f"spans{number}.json" for number, part in enumerate(parts) if part]
    for path, part in zip(paths, filter(None, parts), strict=True):
        (folder / path).write_text(text_of(part))
    job.formats.append(name.split()[0])
    return paths, unit_ns


def _linked(first, calls):
    joined, links = {first}, [{span.machine, span.parent.machine} for span in calls]
    for _ in _NAMES:
        joined = joined.union(*(link for link in links if link & joined))
    return joined
