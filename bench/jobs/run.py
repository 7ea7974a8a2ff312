"""Run a job's commands as a user would, and collect what they said and wrote."""

import csv
import io
import json
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

#: Flags that a version may be too old for. It then behaves as if they were given.
_NEWER_FLAGS = ("--no-daemon",)


@dataclass
class Answer:
    """What one command said."""

    command: str
    status: int | None
    errors: str = ""
    findings: list = field(default_factory=list)  # of the input too, for `fix`
    guesses: int = 0

    @property
    def alarms(self):
        return [each for each in self.findings if each["verdict"] in ("fault", "unexplained")]

    @property
    def passes(self):
        """`sync` exits with 0 whenever it makes a map, so there a bad finding stands for 1."""
        return self.status == 0 and not (self.command == "sync" and self.alarms)


@dataclass
class Event:
    ident: int | None  # None: it is damaged or made up; 0: the format's own
    time_ns: int | None
    bounds: tuple | None = None  # an open side is None


@dataclass
class Outcome:
    answers: list
    events: list = field(default_factory=list)  # of the last command, if it passed


def run(job, folder, worker):
    outcome = Outcome([])
    for command in job.commands:
        reply = worker.run(folder, [*(w for w in command if w not in _unknown(worker)), "--json"])
        outcome.answers.append(answer := Answer(command[0], reply.status, reply.errors))
        if reply.status in (0, 1):
            text = reply.errors if command[0] == "sync" else reply.output
            report = json.loads(text[text.index("{\n") :])
            answer.findings = report["findings"] + report.get("input_findings", [])
            answer.guesses = report.get("guesses", 0)
    if not answer.passes:
        return outcome
    if job.result is None:
        rows = csv.DictReader(io.StringIO(reply.output, newline=""))
        outcome.events = [_printed(job, row) for row in rows]
        return outcome
    reply = worker.run(folder, ["dump", job.result, "--format", "jsonl"])
    if reply.status != 0:  # what was written cannot be read
        outcome.answers.append(Answer("dump", None, reply.errors))
    outcome.events = [_dumped(job, json.loads(line)) for line in reply.output.split("\n")[:-1]]
    return outcome


@cache
def _unknown(worker):
    known = worker.run(Path(__file__).parent, ["merge", "--help"]).output
    return [flag for flag in _NEWER_FLAGS if flag not in known]


def _dumped(job, event):
    identify = job.readers.get(None) or job.readers[Path(event["trace"]).stem]
    bounds = (event["earliest_ns"], event["latest_ns"]) if "earliest_ns" in event else None
    return Event(identify(event), event["time_ns"], bounds)


def _printed(job, row):
    times = [
        int(row[name]) if row[name] else None for name in ("time_ns", "earliest_ns", "latest_ns")
    ]
    return Event(job.readers["device"]({"fields": row}), times[0], tuple(times[1:]))
