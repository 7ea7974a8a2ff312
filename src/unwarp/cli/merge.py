"""`unwarp merge`: one timeline from several hosts and devices."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import click

from unwarp import formats
from unwarp.cli import options
from unwarp.cli.limits import limit_options
from unwarp.cli.terminal import show, show_json
from unwarp.clock.limits import Limits
from unwarp.time import parse_duration

#: Each is given once for all devices, or once for each device in order.
_DEVICE_FLAGS = {
    "hz": ("HZ", "The counter's nominal rate, such as 125e6.  [default: found]"),
    "samples": (
        "SOURCE",
        "Reads of the counter: 'EVENT(ticks,before,after)', an evidence file or a saved map.",
    ),
    "arrival_column": ("NAME", "The column with the host's time when each row arrived."),
    "layout": ("LAYOUT", "Of binary records: '<ticks:u64,id:u32,kind:u16,_:u16'."),
    "names": ("N=NAME,...", "The events that the numbers in the name column stand for."),
    "start": ("T", "About when the first event was, if laps or periodic pulses leave it open."),
}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _device_options(command: Callable[..., int]) -> Callable[..., int]:
    for name, (metavar, text) in reversed(_DEVICE_FLAGS.items()):
        click.option(_flag(name), metavar=metavar, multiple=True, help=text)(command)
    return command


@options.command("merge", "Put several hosts and devices on one timeline.")
@options.paths
@click.option("-o", "--output", metavar="OUT", help="The folder to write.")
@click.option(
    "--device", "files", metavar="FILE", multiple=True, help="A device's events; - for stdin."
)
@click.option(
    "--retime",
    metavar="'EVENT(FIELD)'",
    multiple=True,
    help="Trace events whose true time is in a field: a counter with --hz, else the host's clock.",
)
@_device_options
@click.option("--match", metavar="RULE", multiple=True, help="An order to use as evidence, or tcp.")
@options.rules
@click.option(
    "--same-clock", metavar="PATH", multiple=True, help="A trace that counts the reference's clock."
)
@click.option("--reference", metavar="NAME", help="The clock to take instead of the first.")
@click.option(
    "--to",
    type=click.Choice(["ctf", "same"], case_sensitive=False),
    help="Write all traces as CTF, or each in its own format. Binary records are always CTF.",
)
@click.option("--counter", metavar="BITS@HZ", help="Of the hosts whose stamps wrap, as for fix.")
@click.option(
    "--follow", is_flag=True, help="Read sources that are still growing, and print their events."
)
@click.option("--delay", metavar="T", help="How long --follow waits for a source.  [default: 1s]")
@click.option(
    "--idle",
    metavar="T",
    help="A followed file that no program holds open has ended after so long.  [default: 10s]",
)
@limit_options
@options.verbose
@options.as_json
@options.html
@options.cluster
@options.force
def command(
    paths: tuple[str, ...],
    output: str | None,
    files: tuple[str, ...],
    retime: tuple[str, ...],
    match: tuple[str, ...],
    rules: tuple[str, ...],
    same_clock: tuple[str, ...],
    reference: str | None,
    to: str | None,
    counter: str | None,
    follow: bool,
    delay: str | None,
    idle: str | None,
    limits: Limits | None,
    verbose: bool,
    as_json: bool,
    html: str | None,
    cluster: str | None,
    force: bool,
    **device_flags: tuple[str, ...],
) -> int:
    """Write the traces and the devices' events on the clock of the first PATH.

    Each moved event gets the earliest and the latest time that the evidence allows. CTF,
    ktrace, ftrace and --device inputs are written as CTF, and all others in their own format.
    One PATH ending in .toml is a job file that states all of this.

    A table of ticks is a device, as a PATH too. Give a device's flags once for all devices, or
    once for each, in order: those PATHs, then --device, then --retime.
    Exits with 1 if a fault or something unexplained stands.

    \b
    Examples:
      unwarp merge client.pcapng server.pcapng -o merged/
      unwarp merge host.csv fpga.csv --match 'submit < start < complete by id' -o merged/
      unwarp merge trace/ --device fpga.csv --hz 125e6 -o merged/ \\
          --samples 'app:clock_sample(ticks,before_ns,after_ns)' \\
          --rule 'app:submit < dma_start < dma_done < app:complete by id'
      unwarp merge client/ web/ db/ --match tcp -o merged/
      unwarp merge job.toml
      driver | unwarp merge session/ --device - --hz 125e6 --arrival-column seen_ns --follow
    """
    from unwarp.api.cluster import dask_cluster, local_processes
    from unwarp.api.merge import merge
    from unwarp.merging.job import Device, Host, Job
    from unwarp.merging.result import MANY, result_json, result_text
    from unwarp.merging.tabling import shared_out

    devices = [*map(Device, files), *[Device(retime=retime)] * bool(retime)]
    context, own = click.get_current_context(), {"layout": device_flags.pop("layout")}
    for name in ("time_column", "name_column"):  # once for each device, or else for any table
        if len(context.meta[name]) == len(devices) > 1:
            own[name] = context.meta[name]
            context.with_resource(formats.stating(**{name: ""}))
    devices = shared_out(devices, own)
    if not follow and (delay or idle):
        raise click.UsageError(f"{'--delay' if delay else '--idle'} belongs to --follow.")
    listed, same = ([p if "://" in p else Path(p) for p in each] for each in (paths, same_clock))
    listed += [path for path in same if path not in listed]
    hosts = [Host(path, same_clock=path in same) for path in listed]
    if follow:
        from unwarp.cli.follow import follow as follow_job

        if as_json or cluster:
            raise click.UsageError(f"--follow takes no {'--json' if as_json else '--cluster'}.")
        devices, limits = shared_out(devices, device_flags), limits or Limits()
        job = Job(hosts, devices, match, rules, limits, output, None, to, reference, counter)
        times_ns = parse_duration(delay or "1s"), parse_duration(idle or "10s")
        return follow_job(job, *times_ns, html, force)
    is_busy = cluster is None and len(hosts) > MANY
    with local_processes() if is_busy else dask_cluster(cluster) as executor:
        result = merge(
            *hosts,
            output=output,
            devices=devices,
            match=match,
            rules=rules,
            limits=limits,
            html=html,
            force=force,
            to=to,
            reference=reference,
            counter=counter,
            executor=executor,
            **cast(dict[str, Any], device_flags),
        )
    if as_json:
        show_json(result_json(result))
    else:
        show(result_text(result, verbose))
    return int(not result.ok)
