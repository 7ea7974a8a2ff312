"""Turn a job into clocks that have their traces and the evidence stated for them."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from unwarp.errors import UnwarpError
from unwarp.finding import Findings
from unwarp.merging import stated
from unwarp.merging.devices import device_node, read_file, take_events
from unwarp.merging.hosts import Hosts, open_hosts
from unwarp.merging.job import Device, Job
from unwarp.merging.nodes import Node
from unwarp.merging.recorded import recorded_devices
from unwarp.merging.settling import settle
from unwarp.merging.trace_events import EventFields

if TYPE_CHECKING:
    from unwarp.tables.device import DeviceStream


@dataclass
class Inputs:
    """`nodes` starts with the reference."""

    hosts: Hosts
    nodes: list[Node]
    files: list["DeviceStream"] = field(default_factory=list)
    findings: Findings = field(default_factory=Findings)
    devices: list[Node] = field(default_factory=list)  # one for each of the job's


class Unlinked(UnwarpError):
    """Some clocks have no path to the reference by the rules that were used as evidence."""

    inputs: Inputs
    strays: Sequence[Node]
    rules: list[str]

    @classmethod
    def of(
        cls, error: UnwarpError, inputs: Inputs, strays: Sequence[Node], rules: Sequence[object]
    ) -> "Unlinked":
        own = cls(*error.args)
        own.inputs, own.strays, own.rules = inputs, strays, list(map(str, rules))
        return own


def open_inputs(job: Job, cloned: Collection[str] = ()) -> Inputs:
    """`cloned` names the hosts' folders that have clocks of their own, whatever they claim."""
    hosts = open_hosts(job, cloned)
    inputs = Inputs(hosts, list(hosts.nodes), findings=Findings(hosts.findings))
    for host, node in zip(job.hosts, hosts.by_folder.values(), strict=True):
        if host.samples is not None:
            if node in (hosts.nodes[0], other := hosts.named(host.host)):
                raise UnwarpError(
                    host.samples,
                    f"is given for {node.name}, which already counts the clock of {other.name}",
                    "Give the evidence with the host that is to be moved.",
                )
            inputs.findings.extend(stated.from_file(host.samples, node, other))
    # Events that hold samples may be among those to retime, so all samples are read first.
    taken, nodes = set(hosts.by_folder), inputs.devices
    for device in job.devices:
        nodes.append(device_node(device, hosts, job.limits, taken))
        taken.add(nodes[-1].name)
        _read_samples(device, nodes[-1], inputs)
    for device, node in zip(job.devices, nodes, strict=True):
        _read_events(device, node, inputs, job.match)
    inputs.nodes += recorded_devices(job, hosts, taken)
    return inputs


def _read_samples(device: Device, node: Node, inputs: Inputs) -> None:
    samples, hosts = device.samples, inputs.hosts
    if isinstance(samples, str) and EventFields.spelled(samples):
        inputs.findings.extend(stated.from_events(samples, node, hosts.nodes))
    elif samples is not None:
        if samples != "-" and not os.path.lexists(samples):
            advice = "To name an event, add its fields: 'EVENT(ticks,before_ns,after_ns)'."
            raise UnwarpError(samples, "no such file", advice)
        inputs.findings.extend(stated.from_file(samples, node, hosts.named(device.host)))


def _read_events(device: Device, node: Node, inputs: Inputs, match: Sequence[str]) -> None:
    hosts = inputs.hosts
    if device.retime:
        on_host_clock = device.hz is None and device.samples is None
        host = take_events(device, node, hosts, on_host_clock)
        if on_host_clock:
            return
        if device.samples is None:
            stated.from_own_times(node, host)
        settle(device, node, None, hosts.nodes, ())
    else:
        stream, has_samples = read_file(device, node, hosts), bool(node.stated or node.link)
        inputs.files.append(stream)
        inputs.findings.extend(stream.findings)
        column, host = device.arrival_column, hosts.named(device.host)
        if has_samples or column is None:
            settle(device, node, stream, hosts.nodes, match)
        if column is not None:
            has_rate = has_samples or device.hz is not None
            inputs.findings.extend(stated.from_column(stream, column, node, host, has_rate))
            if not has_samples:
                settle(device, node, stream, hosts.nodes, match)
    inputs.nodes.append(node)
