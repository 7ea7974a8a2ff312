"""Put the events of several hosts and devices on one timeline."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unwarp.api.arguments import Strings, strings
from unwarp.api.cluster import Paths, workers_may_die
from unwarp.clock.limits import Limits
from unwarp.errors import UnwarpError
from unwarp.merging.inputs import Unlinked
from unwarp.merging.job import Device, Host, Job
from unwarp.merging.job_file import load_job
from unwarp.merging.result import MergeResult
from unwarp.merging.run import run
from unwarp.merging.tabling import with_tables
from unwarp.output import AnyPath
from unwarp.report.html.target import Target, reported

if TYPE_CHECKING:
    from unwarp.report.html.page import Page
from unwarp.threads import offering


def merge(
    *paths: AnyPath | Host,
    output: AnyPath | None = None,
    devices: Device | Iterable[Device] = (),
    match: Strings = (),
    rules: Strings = (),
    limits: Limits | None = None,
    html: AnyPath | None = None,
    force: bool = False,
    to: str | None = None,
    reference: str | None = None,
    counter: str | None = None,
    executor: Executor | None = None,
    **settings: Any,
) -> MergeResult:
    """Write hosts' traces and devices' events to `output`, on the first path's clock.

    `match` are rules used as evidence about the clocks, in place of what the formats carry, and
    `rules` are only checked. `limits` serve each clock that has none of its own. One path ending
    in `.toml` is a job file, to which the other arguments add. `html` names a report to write.
    `to` is "ctf" or "same", for one format of all the traces. `reference` names another clock.
    `counter` is as for `fix`. Links are fitted and hosts are written on `executor`, whose workers
    must see the same files. `hz`, `samples`, `arrival_column`, `names` and `start` are for the
    tables of ticks among the paths, and then the `devices`: one value for all, or a list.
    """
    hosts = [path if isinstance(path, Host) else Host(path) for path in paths]
    if not hosts:
        raise UnwarpError(None, "no trace was given")
    match, rules = strings(match), strings(rules)
    listed = [devices] if isinstance(devices, Device) else devices
    devices = [replace(device, retime=strings(device.retime)) for device in listed]
    asked = Job(
        hosts,
        devices,
        match,
        rules,
        limits or Limits(),
        to=to,
        reference=reference,
        counter=counter,
    )
    job = Job(hosts, limits=asked.limits)
    if is_file := len(hosts) == 1 and Path(hosts[0].path).suffix.lower() == ".toml":
        job = load_job(Path(hosts[0].path), job.limits)
    job = replace(
        job,
        devices=[*job.devices, *devices],
        match=[*job.match, *match],
        rules=[*job.rules, *rules],
        to=to,
        reference=reference,
        counter=counter,
    )
    target = output or job.output
    if target is None:
        raise UnwarpError(None, "no output is named", "Give a new folder, as in -o merged/.")
    report = None if html is None else Target.checked(html, force, job.files, target)
    given = Paths((host.path for host in job.hosts), executor)
    there = zip(job.hosts, given.opened, strict=True)
    hosts = [replace(host, path=path) if executor else host for host, path in there]
    lists = {k: v if isinstance(v, list | tuple) else [v] for k, v in settings.items()}
    job = with_tables(replace(job, hosts=hosts), lists, len(devices))
    if is_file:
        asked = replace(asked, devices=job.devices[len(job.devices) - len(devices) :])
    else:
        kept = {host.path: host for host in job.hosts}
        pairs = zip(asked.hosts, hosts, strict=True)
        listed_hosts = [replace(kept[b.path], path=a.path) for a, b in pairs if b.path in kept]
        asked = replace(asked, hosts=listed_hosts, devices=job.devices)
    try:
        with workers_may_die(), offering(executor):
            result, inputs = run(job, Path(target), force, executor)
    except Unlinked as error:
        from unwarp.merging.offering import with_offers

        flags = ["--force"] * force + ["--html", str(html)] * (html is not None)
        raise with_offers(error, asked, job, Path(target), *flags) from None

    def page() -> "Page":
        from unwarp.merging.page import merge_page

        return merge_page(asked, job, inputs, result, html)

    return reported(replace(result, findings=given.as_given(result.findings)), page, report)
