"""What a job is, and what is true of it. The judge knows nothing else."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Cause:
    """Something that is really the matter. An alarm names it by a code, or by one of the words."""

    name: str
    codes: tuple = ()
    words: tuple = ()  # a file, a flag or a term


@dataclass
class Job:
    """Files in a folder, the commands that a user would type there, and the truth."""

    family: str
    formats: list = field(default_factory=list)
    story: list = field(default_factory=list)  # what was drawn, for whoever replays it
    commands: list = field(default_factory=list)
    result: str | None = None  # the path that holds the times afterwards; None: they are printed
    readers: dict = field(default_factory=dict)  # a trace's name: what finds an event's identity

    causes: list = field(default_factory=list)  # none: the job is healthy
    must_alarm: bool = False  # the files themselves show the fault, so `check` may not pass
    unseen: str | None = None  # one of `jobs.unseen`, if no method could see the fault

    #: By identity: the date and the reading, in ns, that each event should be given.
    times: dict = field(default_factory=dict)
    moved: set = field(default_factory=set)  # those that need bounds around that time
    slack_ns: float = 1  # rounding
    is_relative: bool = False  # nothing says which CPU was right, so all may be off together
    tightest_ns: float | None = None  # about how narrow the evidence lets bounds be
    spoiled: set = field(default_factory=set)  # their own bytes are damaged or gone
    at_risk: set = field(default_factory=set)  # intact, but damage may have cost their times

    def expect(self, records, origin_ns, readings_ns, are_moved=False):
        for record, reading_ns in zip(records, readings_ns, strict=True):
            self.times[record.ident] = origin_ns, float(reading_ns)
        if are_moved:
            self.moved |= {record.ident for record in records}

    def blame(self, name, codes=(), words=()):
        self.causes.append(Cause(name, tuple(codes), tuple(words)))
