"""Services that call one another, with the true instants of every span."""

from dataclasses import dataclass, field
from itertools import count

from jobs.clocks import MS, US, log_uniform
from jobs.traffic import Path


@dataclass(eq=False)
class Span:
    trace: int
    ident: int
    parent: "Span | None"
    kind: str  # server, client, internal, producer or consumer
    machine: str
    instants: list  # its begin, its end, and those of its events
    stamps: list = field(default_factory=list)  # the same, in nanoseconds of its machine's clock


@dataclass
class Fleet:
    """Requests enter at the first machine. Each machine calls some of those after it."""

    callees: dict  # by machine
    paths: dict  # by two machines, in either order
    late_share: float = 0.05  # of servers, which reply and then work on
    queue_share: float = 0  # of calls, which are messages that wait and get no reply

    @classmethod
    def drawn(cls, random, machines, least_ns=100 * US, most_ns=2 * MS, **more):
        """Each machine has one or two callers. A link's two directions have like delays."""
        callees, paths = {name: [] for name in machines}, {}
        for at, name in enumerate(machines[1:], 1):
            for caller in random.sample(machines[:at], min(at, random.choice((1, 1, 2)))):
                callees[caller].append(name)
                paths[caller, name] = there = Path.drawn(random, least_ns, most_ns)
                floor_ns = there.floor_ns * random.uniform(0.8, 1.25)
                paths[name, caller] = Path(floor_ns, there.queue_ns, there.stalls)
        return cls(callees, paths, **more)

    def requests(self, random, instants):
        """Return the spans of a trace for each instant, parents first."""
        spans, idents = [], count(1)

        def new(trace, parent, kind, machine, at):
            spans.append(Span(trace, next(idents), parent, kind, machine, [at, at]))
            return spans[-1]

        def serve(trace, parent, kind, machine, at):
            """Return when the reply leaves."""
            server = new(trace, parent, kind, machine, at)
            work = new(trace, server, "internal", machine, at + random.randint(US, 50 * US))
            at = work.instants[1] = work.instants[0] + int(log_uniform(random, 50 * US, 5 * MS))
            work.instants.append((work.instants[0] + at) // 2)
            for callee in (each for each in self.callees[machine] if random.random() < 0.7):
                is_queued = random.random() < self.queue_share
                client = new(trace, server, "producer" if is_queued else "client", machine, at)
                arrival = at + self.paths[machine, callee].delay(random)
                if is_queued:
                    wait_ns = int(log_uniform(random, MS, 500 * MS))
                    serve(trace, client, "consumer", callee, arrival + wait_ns)
                    at += 30 * US
                else:
                    at = serve(trace, client, "server", callee, arrival)
                    at += self.paths[callee, machine].delay(random)
                client.instants[1], at = at, at + random.randint(US, 50 * US)
            is_late = random.random() < self.late_share
            server.instants[1] = at + is_late * int(log_uniform(random, 100 * US, 2000 * MS))
            return at

        for at in instants:
            serve(random.getrandbits(128), None, "server", next(iter(self.callees)), at)
        return spans


def stamp(spans, clocks, origin_ns):
    for span in spans:
        clock = clocks[span.machine]
        span.stamps = [origin_ns + t * 10**9 // clock.hz for t in clock.ticks(span.instants)]
