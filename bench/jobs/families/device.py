"""A device's log and evidence about its counter, through `merge --device` or `sync --apply`."""

import math
from dataclasses import dataclass, field, replace
from itertools import pairwise

from jobs import clocks, damage, traffic, unseen
from jobs.clocks import SECOND, US, log_uniform
from jobs.families import faults
from jobs.families.host import Host
from jobs.formats import tables
from jobs.formats.base import TODAY_NS, Format
from jobs.formats.ctf import Ctf, Ctf2
from jobs.formats.ftrace import Dat, Text
from jobs.formats.ktrace import Ktrace
from jobs.traffic import RECEIVE, SAMPLE, SEND
from jobs.truth import Job

_RATES = (32_768, 10**6, 19_200_000, 125 * 10**6, 125 * 10**6, SECOND, 2_900_000_000)
_FAULTS = (
    *faults.CLOCK_FAULTS,
    *faults.LIMIT_FAULTS,
    *("cut", "garble", "swap", "no --hz", "wrong --hz", "wrong --hz", "no --bits", "wrong --bits"),
    "wrong --layout",
)


@dataclass
class Scene:
    """A host that hands requests to a device, which logs when it starts and finishes each."""

    random: object
    job: Job
    host: Host
    kind: str  # of evidence
    fault: str | None = None
    make: traffic.Records = field(default_factory=traffic.Records)
    flags: list = field(default_factory=list)

    def __post_init__(self):
        random, host = self.random, self.host
        self.fault = random.choice(_FAULTS) if random.random() < 0.5 else None
        self.span_ns = int(log_uniform(random, SECOND, 600 * SECOND))
        self.counter, self.bits = clocks.crystal(random, random.choice(_RATES)), 64
        if self.fault in ("no --bits", "wrong --bits") or random.random() < 0.25:
            lap_ticks = self.span_ns / log_uniform(random, 1, 10) / self.counter.tick_ns
            self.bits = math.ceil(math.log2(lap_ticks))
        if self.fault == "reset":
            self.counter, _ = faults.upset(random, self.job, self.counter, "reset", self.span_ns)
        elif self.fault in faults.CLOCK_FAULTS:
            host.clock, self.flags = faults.upset(
                random, self.job, host.clock, self.fault, self.span_ns
            )
        elif random.random() < 0.5:
            host.clock = clocks.steered(random, host.clock, self.span_ns)
        elif self.fault not in faults.LIMIT_FAULTS and random.random() < 0.5:
            self.flags.append("--no-daemon")
        self.evidence = faults.Evidence((self.counter.tick_ns, host.tick_ns))
        self.witnessed = []  # the instants of the evidence
        self._work()

    def _work(self):
        random, new = self.random, self.make.new
        rhythm, count = random.choice(traffic.RHYTHMS), random.randint(40, 150)
        tags = random.choice((None, None, None, 16, 64))
        self.there, self.back = (traffic.Path.drawn(random, 300, 50 * US) for _ in range(2))
        self.requests = []
        for turn, at in enumerate(traffic.instants(random, rhythm, count, self.span_ns)):
            key = 1 + turn % (tags or count)
            start = new(at + self.there.delay(random), "start", key)
            done = new(start.instant + random.uniform(US, 100 * US), "done", key)
            completed = new(done.instant + self.back.delay(random), RECEIVE, key)
            self.requests.append((new(at, SEND, key), start, done, completed))
        missing, is_late = random.choice((0, 0, 0.02, 0.2)), random.random() < 0.4
        self.watched, logged = (traffic.window(random, self.span_ns, is_late) for _ in range(2))
        own = [each for request in self.requests for each in request[::3]]
        own += map(new, traffic.instants(random, "random", 30, self.span_ns))
        self.host.records = traffic.recorded(random, own, self.watched, missing)
        rows = [each for request in self.requests for each in request[1:3]]
        rows += [new(at, "idle") for at in traffic.instants(random, "random", 30, self.span_ns)]
        self.rows = traffic.recorded(random, rows, logged, missing)
        for row in self.rows:
            row.stamp = self.ticks(row.instant)
        self.job.story.append(
            f"{self.kind}; {rhythm} traffic for {self.span_ns / SECOND:.3f} s, {tags=}, "
            f"{missing=}, {is_late=}; {self.there}, {self.back}; "
            f"{self.bits} bits of {self.counter}"
        )
        if self.kind == "match" and tags and rhythm == "steady":
            self.job.blame("ambiguous keys", words=["ambiguous"])

    def ticks(self, instant):
        return self.counter.ticks([instant])[0] % 2**self.bits

    def host_ns(self, instant):
        record = traffic.Record(0, instant)
        self.host.form.stamp([record], self.host.clock)
        return self.host.form.times_ns([record])[0]

    def note(self, is_out, on_device, on_host):
        """Add a message, given by the instants of its ends, to what the evidence truly shows."""
        own_ns = self.counter.ticks([on_device])[0] * self.counter.tick_ns
        self.evidence.add(is_out, own_ns, self.host_ns(on_host), abs(on_host - on_device))
        self.witnessed.append(on_device)

    def samples(self, origin_ns):
        """Return the instant and (ticks, before, after) of each read of the counter."""
        random, found = self.random, []
        leg = traffic.Path.drawn(random, 200, 5 * US)
        for at in traffic.instants(
            random, random.choice(("steady", "random")), random.randint(40, 200), self.span_ns
        ):
            before, after = at - leg.delay(random), at + leg.delay(random)
            if at in self.watched:
                self.note(False, at, before)
                self.note(True, at, after)
                times_ns = (origin_ns + self.host_ns(each) for each in (before, after))
                found.append((after + 100, (self.ticks(at), *times_ns)))
        return found

    def sample_file(self, folder, origin_ns):
        names = ("ticks", "before_ns", "after_ns")
        rows = [dict(zip(names, row, strict=True)) for _, row in self.samples(origin_ns)]
        return self.write_evidence(folder / "samples", rows)

    def write_evidence(self, path, rows):
        file = tables.write_evidence(self.random, path, rows)
        if self.fault in ("cut", "garble") and len(rows) > 8 and self.random.random() < 0.4:
            damage.spoil(self.random, self.job, self.fault, [file])
            self.fault = None
        return file.path.name

    def arrive(self, origin_ns):
        """Give each row the host's time of its arrival, and return those instants."""
        instants = [row.instant + self.back.delay(self.random) for row in self.rows]
        for row, at in zip(self.rows, instants, strict=True):
            row.values = (origin_ns + self.host_ns(at),)
            self.note(True, row.instant, at)
        return instants

    def messages(self):
        """Return (whether the device sent it, its record there, the host's) for those both kept."""
        kept = {*self.rows, *self.host.records}
        every = [m for a, b, c, d in self.requests for m in ((False, b, a), (True, c, d))]
        found = [each for each in every if each[1] in kept and each[2] in kept]
        for is_out, own, other in found:
            self.note(is_out, own.instant, other.instant)
        return found

    def settle(self, origin_ns):
        """Note the truth, and draw the flags, once all the evidence is there."""
        random, job, fault = self.random, self.job, self.fault
        readings = self.host.clock.reading_ns([row.instant for row in self.rows])
        job.expect(self.rows, origin_ns, readings, are_moved=True)
        job.tightest_ns, job.slack_ns = self.evidence.tightest_ns, 2
        if fault == "false --max-latency" and "sample" in self.kind:  # it does not bind samples
            fault = None
        stated = faults.state_latency(random, job, fault, [self.evidence])
        self.flags += faults.latency_flags(stated) + self._counter_flags()
        self._judge_laps()
        if not (
            fault == "reset" and unseen.falls([row.stamp for row in self.rows]) and self.bits == 64
        ):
            faults.decide_unseen(job, fault, [self.evidence], stated)

    def write_log(self, folder, form):
        random, job, fault = self.random, self.job, self.fault
        if fault == "swap":  # rows may come in any order, so the job stays healthy
            damage.swap(random, self.rows)
        file = form.table(folder / "device", self.rows)
        damage.spoil(random, job, fault, [file])
        job.formats.append(form.name)
        job.story.append(f"device: {len(self.rows)} rows, {form}")
        job.readers["device"] = form.identify
        return file.path.name

    def _counter_flags(self):
        hz, bits = self.counter.hz, self.bits if self.bits < 64 else None
        if self.fault in ("no --hz", "wrong --hz"):
            hz = self.fault == "wrong --hz" and int(
                hz * self.random.choice((0.001, 0.5, 0.8, 1.25, 2, 1000))
            )
            self.job.blame(self.fault, ["clock-rate"], ["--hz"])
        if self.fault in ("no --bits", "wrong --bits"):
            bits = self.fault == "wrong --bits" and bits + self.random.choice((-4, -1, 1, 8))
            self.job.blame(self.fault, words=["--bits"])
        return [*("--hz", str(hz)) * bool(hz), *("--bits", str(bits)) * bool(bits)]

    def _judge_laps(self):
        """Without arrivals, only the order of the rows and the evidence's span give their laps."""
        if len(self.witnessed) < 2:
            self.job.blame("no evidence", words=["evidence", "pairs", "no rows"])
        if self.bits == 64 or self.kind in ("arrivals", "retime") or not self.witnessed:
            return
        lap_ns, at = 2**self.bits * self.counter.tick_ns, [row.instant for row in self.rows]
        gap_ns = max(after - before for before, after in pairwise(at))
        ends_ns = min(self.witnessed) - at[0], at[-1] - max(self.witnessed)
        if max(gap_ns, *map(abs, ends_ns)) > lap_ns / 2:
            self.job.blame("open laps", ["undecided-lap"], ["--start"])
        if gap_ns >= lap_ns:
            self.job.unseen = unseen.LAPS_IN_SILENCE
        elif max(ends_ns) > 0 and min(ends_ns) < -lap_ns / 2:
            self.job.unseen = unseen.OTHER_LAP


def draw_merge(random, folder):
    job, form = (
        Job("merge device"),
        random.choice((Ctf, Ctf, Ctf2, Dat, Text, Ktrace, tables.Timed))(random),
    )
    kinds = ("sample file", "match", "arrivals")
    kinds += ("sample events", "sample events", "retime") * form.holds_samples
    host = Host.drawn(random, "host", form)
    scene, flags = Scene(random, job, host, random.choice(kinds)), []
    if scene.kind == "sample events":
        for at, values in scene.samples(0):
            host.records.append(replace(scene.make.new(at, SAMPLE), values=values))
        flags = ["--samples", "sample(ticks,before,after)"]
    elif scene.kind == "retime":  # a driver forwards each row to the trace when it arrives
        for row, at in zip(scene.rows, scene.arrive(0), strict=True):
            host.records.append(traffic.Record(row.ident, at, SAMPLE, values=(row.stamp, 0, 0)))
    host.records.sort(key=lambda each: each.instant)
    streams = host.streams(random)
    if form.period:  # so that the trace's times are those of the evidence
        host.widen_stamps(streams)
        if host.clock.steps or not form.is_framed:
            form.use("full")
    form.extends_falls = True
    host.name_its_clock()
    form.stamp(host.records, host.clock)
    written = form.write(folder / host.name, streams)
    host.tell(job)
    job.expect(host.records, written.origin_ns, form.times_ns(host.records))
    job.readers[host.name] = job.readers["retimed"] = form.identify

    if scene.kind == "sample file":
        flags = ["--samples", scene.sample_file(folder, written.origin_ns)]
    elif scene.kind == "arrivals":
        scene.arrive(written.origin_ns)
        flags = ["--arrival-column", "arrival_ns"]
    elif scene.kind == "match":
        scene.messages()
        (sent, first), (received, last) = form.words[SEND], form.words[RECEIVE]
        key = "=".join(dict.fromkeys((first, "key", last)))
        flags = ["--match", f"{sent} < start < done < {received} by {key}"]
    scene.settle(written.origin_ns)
    job.commands, job.result = (
        [["merge", written.path.name, "-o", "merged", *scene.flags]],
        "merged",
    )
    if scene.kind == "retime":
        if scene.fault == "no --hz":  # which says that the field is a time on the host's clock
            row = scene.rows[len(scene.rows) // 2]
            readings_ns = row.stamp, row.stamp * SECOND // form.hz
            if min(abs(each - row.values[0]) for each in readings_ns) < unseen.PLAUSIBLE_NS:
                job.unseen = unseen.WITHIN_LIMITS
        job.commands[0] += ["--retime", "sample(ticks)"]
        return job
    table = random.choice((tables.Csv, tables.JsonLines, tables.Binary))(random)
    log = scene.write_log(folder, table)
    is_path = not table.flags and random.random() < 0.5  # then it keeps its format
    if is_path and scene.fault == "swap":  # and the order of its rows, which is then reported
        job.blame(scene.fault, ("backward-step",))
    flags += [log] if is_path else ["--device", log, *table.flags]
    if scene.fault == "wrong --layout" and table.flags:
        flags[flags.index("--layout") + 1] = table.mistaken_layout()
        job.blame(scene.fault, words=["--layout", "layout"])
    job.commands[0] += flags
    return job


def draw_sync(random, folder):
    job, host = Job("sync"), Host.drawn(random, "host", Format(random))
    scene = Scene(random, job, host, random.choice(("sample file", "messages", "arrivals")))
    job.story.append(f"host: {host.clock}")
    origin_ns = random.choice((0, TODAY_NS))
    if scene.kind == "sample file":
        evidence = scene.sample_file(folder, origin_ns)
    elif scene.kind == "arrivals":
        scene.arrive(origin_ns)
        rows = [{"ticks": row.stamp, "arrival_ns": row.values[0]} for row in scene.rows]
        evidence = scene.write_evidence(folder / "arrivals", rows)
    else:
        rows = []
        for is_out, own, other in scene.messages():
            ends = own.stamp, origin_ns + scene.host_ns(other.instant)
            send, receive = ends if is_out else ends[::-1]
            direction = "to_host" if is_out else "to_device"
            rows.append({"direction": direction, "send": send, "receive": receive})
        evidence = scene.write_evidence(folder / "messages", rows)
    scene.settle(origin_ns)
    log = scene.write_log(folder, random.choice((tables.Csv, tables.JsonLines))(random))
    job.commands = [["sync", evidence, "--apply", log, *scene.flags]]
    return job
