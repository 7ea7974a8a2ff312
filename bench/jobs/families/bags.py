"""Bags, through `merge`: one robot with sensors, or two that hear each other.

The truth is the first recorder's clock. A stamp that is right already must not become an event,
since only those that are evidence or are moved do.
"""

from dataclasses import replace

from jobs import clocks, traffic
from jobs.clocks import MS, SECOND, US, log_uniform
from jobs.formats.bags import PUBLISH, STAMP, Bag
from jobs.formats.base import TODAY_NS
from jobs.truth import Job


def draw(random, folder):
    job, span_ns = Job("merge bags", ["mcap"]), int(log_uniform(random, 5 * SECOND, 600 * SECOND))
    truth = clocks.crystal(random, SECOND)
    truth = clocks.steered(random, truth, span_ns) if random.random() < 0.3 else truth
    bags = (_one_robot if random.random() < 0.5 else _two_robots)(random, job, truth, span_ns)
    for name, bag in bags.items():
        path, job.readers[name] = bag.write(folder / f"{name}.mcap"), bag.identify
        job.story.append(f"{name}: {bag}")
    if random.random() < 0.1:
        path.write_bytes(path.read_bytes()[: random.randrange(8, path.stat().st_size)])
        job.blame("cut", ["truncated"], [path.name])
        job.must_alarm = True
    job.commands = [["merge", *(f"{name}.mcap" for name in bags), "-o", "merged"]]
    job.result, job.slack_ns = "merged", 2
    return job


def _instants(random, span_ns):
    rhythm = random.choice(traffic.RHYTHMS)
    return traffic.instants(random, rhythm, random.randint(20, 150), span_ns)


def _off(random, truth, offset_ns):
    return replace(clocks.crystal(random, SECOND), start_ns=truth.start_ns + offset_ns)


def _expect(job, truth, ident, instant, is_moved):
    reading_ns = float(truth.reading_ns(instant))
    job.times[ident] = TODAY_NS, reading_ns if is_moved else reading_ns // 1
    job.moved |= {ident} if is_moved else set()


def _one_robot(random, job, truth, span_ns):
    bag = Bag(random)
    for number in range(random.randint(1, 4)):
        kind = random.choice(("own", "own", "ahead", "far behind", "since boot", "behind"))
        offset_ns = {
            "own": 0,
            "ahead": log_uniform(random, SECOND, 10**4 * SECOND),
            "far behind": -log_uniform(random, 11 * SECOND, 10**4 * SECOND),
            "since boot": -TODAY_NS // SECOND * float(SECOND),
            "behind": -random.uniform(2 * SECOND, 9 * SECOND),
        }[kind]
        clock = truth if kind == "own" else _off(random, truth, 0)
        way = traffic.Path.drawn(random, 50 * US, 300 * MS if kind == "own" else 20 * MS)
        job.story.append(f"/sensor{number}: {kind} by {offset_ns:,.0f} ns, {way}")
        if kind == "behind":
            job.blame("a lag that may be a latency", words=["--stamps"])
        for at in _instants(random, span_ns):
            came = at + way.delay(random)
            (stamp_ns,), (log_ns,) = clock.ticks([at]), truth.ticks([came])
            ident = bag.add(f"/sensor{number}", stamp_ns + int(offset_ns), log_ns, log_ns)
            _expect(job, truth, ident, came, False)
            if kind != "own":
                _expect(job, truth, ident + STAMP, at, True)
    return {"alpha": bag}


def _two_robots(random, job, truth, span_ns):
    offset_ns = random.choice((-1, 1)) * log_uniform(random, 500 * MS, 50 * SECOND)
    own = {"alpha": truth, "beta": _off(random, truth, offset_ns)}
    own["third"] = _off(random, truth, 90 * SECOND)
    bags = {"alpha": Bag(random), "beta": Bag(random, 10**5)}
    talkers = random.choice((("alpha", "beta"),) * 3 + (tuple(own), ("beta",), ("third",)))
    has_publish = random.random() < 0.6
    job.story.append(f"beta is off by {offset_ns:,.0f} ns; {talkers} publish; {has_publish=}")
    if talkers == ("third",):
        job.blame("only a third machine publishes", words=["nothing relates"])
    for talker in talkers:
        instants, wait_ns = _instants(random, span_ns), log_uniform(random, 10 * US, 30 * MS)
        for name, bag in bags.items():
            way = traffic.Path.drawn(
                random, *((10 * US, 300 * US) if name == talker else (100 * US, 5 * MS))
            )
            job.story.append(f"{talker} to {name}: {wait_ns:,.0f} ns and {way}")
            for at in instants:
                came = at + wait_ns + way.delay(random)
                (stamp_ns, sent_ns), (log_ns,) = (
                    own[talker].ticks([at, at + wait_ns]),
                    own[name].ticks([came]),
                )
                ident = bag.add(f"/{talker}", stamp_ns, sent_ns if has_publish else log_ns, log_ns)
                _expect(job, truth, ident, came, name != "alpha")
                _expect(job, truth, ident + STAMP, at, talker != "alpha")
                if has_publish:
                    _expect(job, truth, ident + PUBLISH, at + wait_ns, talker != "alpha")
    return bags
