"""Turn the evidence that a search finds into the commands that would use it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from shlex import join

from unwarp.errors import UnwarpError
from unwarp.finding import Remedy
from unwarp.merging import searching
from unwarp.merging.glimpses import glimpses
from unwarp.merging.inputs import Unlinked
from unwarp.merging.job import Job
from unwarp.merging.nodes import Node
from unwarp.merging.page import invocation
from unwarp.merging.searching import Lead, Seen
from unwarp.rules.occurrences import Words

_MOST_CLOCKS, _MOST_COMMANDS = 8, 3


def with_offers(error: Unlinked, asked: Job, job: Job, output: Path, *more: str) -> UnwarpError:
    """`asked` is the job as it was given, before any job file was read. `more` are other flags."""
    nodes = error.inputs.nodes
    devices = dict(zip(error.inputs.devices, job.devices, strict=True))
    joined = [node for node in nodes if node not in error.strays and not node.is_device]
    strays = error.strays[:_MOST_CLOCKS]
    words, seen, is_whole = Words(), {}, True
    for node in (*joined[:_MOST_CLOCKS], *strays):
        own, is_all = glimpses(node, words)
        hz = None if node in devices and devices[node].hz is None else float(node.hz)
        seen[node], is_whole = Seen(node, own, hz), is_whole and is_all
    leads: dict[Node, list[Lead]] = {}
    hosts = [seen[node] for node in joined[:_MOST_CLOCKS]]
    for host in hosts:  # which grows by the hosts that are reached
        for node in (node for node in strays if node not in leads):
            found = [*searching.pairs(seen[node], host)]
            found += searching.readings(seen[node], host) if node.is_device else ()
            if found:
                leads[node] = sorted(found, key=lambda each: each.rank)
                hosts += [] if node.is_device else [seen[node]]
    lines = []
    for number in range(min(max(map(len, leads.values()), default=0), _MOST_COMMANDS)):
        chosen = {node: own[min(number, len(own) - 1)] for node, own in leads.items()}
        least = "" if is_whole else "at least "
        told = (f"{node.name}: {least}{e.rows:,} {e.what}" for node, e in chosen.items())
        command = (
            _command(error, asked, chosen, output, more) if len(leads) == len(strays) else None
        )
        lines += [f"  {'; '.join(told)}", f"    {command or _flags(chosen)}"]
    if lines:
        lines.insert(
            0, "This looks like evidence. Use it only if you know what it says to be true:"
        )
    if missed := [node.name for node in strays if node not in leads]:
        lines.append(f"A search found no clock samples and no shared key for {', '.join(missed)}.")
    for finding in error.inputs.findings.worst_first():  # evidence that a word would make usable
        if finding.code == "clock-mismatch" and Remedy.MERGE in finding.remedies:
            lines.append(f"{finding.summary} {finding.advice}")
    return UnwarpError(error.place, error.cause, "\n  ".join([error.advice, *lines]))


def _flags(chosen: dict[Node, Lead]) -> str:
    settings = (item for each in chosen.values() for item in each.settings.items())
    words = [word for name, value in settings for word in (f"--{name.replace('_', '-')}", value)]
    rules = dict.fromkeys(rule for each in chosen.values() for rule in each.rules)
    return join(words + [word for rule in rules for word in ("--match", rule)])


def _command(
    error: Unlinked, asked: Job, chosen: dict[Node, Lead], output: Path, more: Sequence[str]
) -> str | None:
    """The devices that were given as flags are the last."""
    own = error.inputs.devices[len(error.inputs.devices) - len(asked.devices) :]
    if any(lead.settings and node not in own for node, lead in chosen.items()):
        return None
    devices = [
        replace(device, **chosen[node].settings) if node in chosen else device  # type: ignore[arg-type]
        for device, node in zip(asked.devices, own, strict=True)
    ]
    rules = [rule for lead in chosen.values() for rule in lead.rules]
    match = dict.fromkeys([*asked.match, *(error.rules if rules else ()), *rules])
    job = replace(asked, devices=devices, match=list(match))
    return invocation(job, error.inputs, output).typed(*more)
