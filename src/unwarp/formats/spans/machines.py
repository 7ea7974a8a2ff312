"""Which machine stamped a span, and so which clock it counts.

Two machines taken for one would hide their offset, while one taken for two only costs a link. So
spans share a clock only if all that they say of their host agrees.
"""

from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

from unwarp.schema import derived_identity

_NODE, _NAMES = "k8s.node.name", ("host.name", "hostname", "k8s.pod.name")
_ADDRESSES = ("ipv4", "ipv6", "ip", "host.ip")
_INSTANCES = ("service.instance.id", "client-uuid", "container.id")
#: The attributes that are looked at. Jaeger's and Zipkin's own members count as such.
KEYS = (
    *(_NODE, "k8s.cluster.name", *_NAMES, "host.id", *_ADDRESSES),
    *("service.name", "serviceName", *_INSTANCES, "processID"),
)


class Machine(NamedTuple):
    name: str
    identity: str | None  # None: it names no host, so it is unknown in other files
    instance: str  # what then tells it from others of its name


def _address(text: str) -> str:
    """Jaeger's older clients give a number, and OTLP a list. Every host has a loopback."""
    with suppress(ValueError):
        address = ip_address(int(text) % 2**32 if text.lstrip("-").isdigit() else text)
        return (
            "" if address.is_unspecified or str(address) in ("127.0.0.1", "::1") else str(address)
        )
    return "".join(text.split())


def described(attributes: Mapping[str, str]) -> tuple[Machine, str]:
    """Return a span's machine and its service."""

    def first(*keys: str) -> str:
        return next(filter(None, map(attributes.get, keys)), "")

    service = first("service.name", "serviceName")
    name, address = first(*_NAMES), _address(first(*_ADDRESSES))
    parts = ["" if name == "localhost" else name, first("host.id"), address]
    if node := first(_NODE):  # its pods have names and addresses of their own
        parts = [node, first("k8s.cluster.name")]
    if not any(parts):
        return Machine(service or "unknown", None, first(*_INSTANCES, "processID")), service
    shown = next((part for part in parts if part and part[0] != "{"), service or "unknown")
    return Machine(shown, derived_identity("machine", *parts), ""), service
