"""One trace, through `check` and `fix`. The truth is what a sound clock would have stamped."""

from dataclasses import replace
from fractions import Fraction

from jobs import damage, traffic, unseen
from jobs.clocks import MS, SECOND, US, log_uniform
from jobs.families.host import Host, longest_gap_ns
from jobs.formats.base import stamps_of
from jobs.formats.captures import Capture
from jobs.formats.ctf import Ctf, Ctf2
from jobs.formats.ftrace import Dat, Text
from jobs.formats.ktrace import Kdump, Ktrace
from jobs.formats.logs import Log
from jobs.formats.tables import Timed
from jobs.traffic import RECEIVE, SEND
from jobs.truth import Job

_FORMATS = (Ctf, Ctf, Ctf, Ctf2, Ctf2, Dat, Text, Ktrace, Kdump, Capture, Timed, Log)
_FAULTS = (
    *("step back", "step back", "step forward", "reset", "wrap", "wrap", "wrap", "long silence"),
    *("skew", "swap", "wrong stamp", "cut", "garble", "garble"),
)
_COUNTERS = ((16, 32_768), (24, 32_768), (16, 10**6), (24, 16 * 10**6), (32, 10**6))
_COUNTERS += ((32, 19_200_000), (32, 48 * 10**6), (32, 14_318_180), (32, SECOND))
_RULE = "send < receive by key"
#: A narrow stamp that falls reads as a jump out of its packet, which shows the fault as well.
_DISORDER = ("backward-step", "event-outside-packet")


def draw(random, folder):
    job, form = Job("check, fix"), random.choice(_FORMATS)(random)
    fault = random.choice(_FAULTS) if random.random() < 0.6 else None
    host, rhythm = Host.drawn(random, "trace", form), random.choice(traffic.RHYTHMS)
    span_ns, counter = log_uniform(random, 20 * MS, 600 * SECOND), None
    if fault == "wrap":
        bits, hz = counter = random.choice(_COUNTERS)
        period_ns = 2**bits * SECOND / hz
        span_ns = period_ns * random.uniform(1.1, 8)
        host.clock = replace(host.clock, hz=hz, start_ns=random.uniform(0, 0.7) * period_ns)
    elif form.period:
        span_ns = min(span_ns, host.period_ns * log_uniform(random, 1, 30))
    has_rule = form.most_cpus > 1 and (fault == "skew" or random.random() < 0.15)
    pairs = _fill(
        random, host, traffic.instants(random, rhythm, random.randint(60, 400), span_ns), has_rule
    )
    streams = host.streams(random)
    host.widen_stamps(streams)
    if fault == "long silence" and form.period:
        _fall_silent(random, host)
        job.blame(fault, ["missed-wrap"])
    form.stamp(host.records, host.clock)
    true_ns = form.times_ns(host.records)

    check, fix = (["--rule", _RULE], ["--match", _RULE]) if has_rule else ([], [])
    if fault in ("step back", "step forward", "reset"):
        _step(random, job, host, streams, fault, span_ns)
    elif counter:
        date_ns = random.choice((0, 0, 10**5 * SECOND))
        true_ns = [date_ns + each for each in true_ns]
        flags = _wrap(random, job, host, streams, date_ns, *counter)
        check, fix = check + flags, fix + flags
    elif fault == "skew" and len(streams) > 1:
        _skew(random, job, host, streams, pairs)
    elif fault == "swap":
        damage.swap(random, random.choice(streams))
        job.blame("swapped records", _DISORDER)
    elif fault == "wrong stamp":
        _misstamp(random, job, streams)
    written = form.write(folder / host.name, streams)
    if job.causes and not job.must_alarm:
        allowed = form.disorder_ns * form.hz // SECOND
        job.must_alarm = written.hides_laps or any(
            unseen.falls(v, allowed) for v in written.as_read
        )
        job.unseen = job.unseen if job.must_alarm else job.unseen or unseen.SILENCE
    if job.must_alarm and written.is_unclear:
        job.blame("a step that reads two ways", ["backward-step"])
    damage.spoil(random, job, fault, written.files)

    host.tell(job)
    job.story.append(f"{rhythm} traffic for {span_ns / SECOND:.3f} s")
    job.expect(host.records, written.origin_ns, true_ns)
    job.readers[None], job.slack_ns = form.identify, 2 + host.tick_ns * job.is_relative
    job.slack_ns += SECOND / form.hz if counter else 0  # a period is rounded to the file's unit
    path = written.path.name
    job.commands, job.result = [["check", path, *check]], path
    if form.is_writable:
        job.result = f"fixed{written.path.suffix}"
        job.commands.append(["fix", path, "-o", job.result, *fix])
    return job


def _fill(random, host, instants, has_rule):
    """Give the host its records, and return the messages among them."""
    make, pairs, path = traffic.Records(), [], traffic.Path.drawn(random, US, 200 * US)
    for key, at in enumerate(instants, 1):
        if has_rule and key % 2:
            pairs.append((make.new(at, SEND, key), make.new(at + path.delay(random), RECEIVE, key)))
        host.records += pairs[-1] if has_rule and key % 2 else [make.new(at)]
    host.records.sort(key=lambda each: each.instant)
    return pairs


def _fall_silent(random, host):
    silence_ns = int(random.uniform(1, 6) * host.period_ns)
    for record in host.records[random.randrange(10, len(host.records) - 10) :]:
        record.instant += silence_ns


def _step(random, job, host, streams, fault, span_ns):
    at = random.choice(host.records[1:]).instant - 1
    size_ns = min(log_uniform(random, span_ns / 1000, span_ns * 30), host.clock.start_ns / 2)
    if fault == "reset":
        host.clock = host.clock.reset(at)
    else:
        host.clock = host.clock.stepped(at, size_ns if fault == "step forward" else -size_ns)
    host.form.stamp(host.records, host.clock)
    # Narrow stamps cannot tell a jump of the clock from laps that they missed.
    job.blame(fault, ["clock-step", *["missed-wrap"] * bool(host.form.period)], ["was stepped"])
    if (displaced := _displaced(streams)) and all(displaced):
        job.unseen = unseen.LIKE_DISPLACED
        job.blame("a few records overlap", _DISORDER)


def _displaced(streams):
    return [each for stamps in stamps_of(streams) for each in unseen.look_displaced(stamps)]


def _wrap(random, job, host, streams, date_ns, bits, hz):
    """Stamp with a narrow counter that is scaled to the file's unit. Return the flags."""
    date = date_ns * host.form.hz // SECOND
    for record, ticks in zip(
        host.records, host.clock.ticks([r.instant for r in host.records]), strict=True
    ):
        record.stamp = date + ticks % 2**bits * host.form.hz // hz
    period_ns, gap_ns = Fraction(2**bits * SECOND, hz), longest_gap_ns(streams)
    job.blame("wrap", ["missed-wrap"], ["--counter"])
    if gap_ns >= period_ns:
        job.unseen = unseen.LAPS_IN_SILENCE
    elif gap_ns > period_ns / 2 and any(_displaced(streams)):  # a wrap in a silence falls little
        job.unseen = unseen.LIKE_DISPLACED
    stated = random.choice((None, None, (bits, hz), (bits, hz), "wrong"))
    if stated == "wrong":
        stated = random.choice(
            ((bits + 1, hz), (bits - 1, hz), (bits, hz * 24 // 25), (bits + 8, hz))
        )
        job.blame("wrong --counter", words=["--counter"])
        if abs(Fraction(2 ** stated[0] * SECOND, stated[1]) - period_ns) <= gap_ns:
            job.unseen = unseen.NEAR_PERIOD
    job.story.append(f"the counter is {bits}@{hz}, from {date}")
    return ["--counter", "{}@{}".format(*stated)] if stated else []


def _skew(random, job, host, streams, pairs):
    skew_ns = random.choice((-1, 1)) * log_uniform(random, US, 20 * MS)
    host.form.stamp(random.choice(streams), host.clock.stepped(-SECOND, skew_ns))
    job.story.append(f"one CPU is {skew_ns:.0f} ns ahead")
    job.blame("skew", ["causality"])
    job.is_relative = True
    job.must_alarm = any(received.stamp < sent.stamp for sent, received in pairs)
    job.unseen = None if job.must_alarm else unseen.SKEW


def _misstamp(random, job, streams):
    """Flip one bit of one stamp."""
    stamps = [each.stamp for stream in streams for each in stream]
    low, high, record = min(stamps), max(stamps), random.choice(random.choice(streams))
    record.stamp ^= 1 << random.randrange(high.bit_length() + 2)
    job.story.append(f"event {record.ident} has the stamp {record.stamp}")
    job.blame("wrong stamp", (*_DISORDER, "corrupt", "bad-packet-bounds"))
    if 2 * low - high <= record.stamp <= 2 * high - low:
        job.unseen = unseen.LIKE_DISPLACED
