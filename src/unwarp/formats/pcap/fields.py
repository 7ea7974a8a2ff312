"""A packet as an event: what its headers say."""

from ipaddress import ip_address

import numpy as np

from unwarp.formats.pcap.records import CAPTURED, IS_IPV6
from unwarp.model import Batch, Catalog, Records, Stream
from unwarp.schema import Clock, EventClass, Integer, StreamClass, String, Struct

_ADDRESSES = ("source", "destination")
_PORTS = ("source_port", "dest_port")
_IP = ("payload_length", "length", "ttl", "id")
#: By `enum kind`.
_FIELDS = {
    "packet": ("length",),
    "tcp": (*_ADDRESSES, *_PORTS, "seq", "ack", "flags", "window", *_IP),
    "udp": (*_ADDRESSES, *_PORTS, *_IP),
    "icmp": (*_ADDRESSES, "type", "code", "seq", *_IP),
}
_NUMBERS = {name for names in _FIELDS.values() for name in names} - set(_ADDRESSES)


def catalog_of(clock_name: str) -> Catalog:
    def member(name: str) -> tuple[str, Integer | String]:
        size = 8 * CAPTURED[name].itemsize
        return name, Integer(
            size, base=16 if name == "flags" else 10
        ) if name in _NUMBERS else String()

    shared = StreamClass(clock=Clock(clock_name, absolute=True))
    kinds = enumerate(_FIELDS.items())
    return Catalog(
        [EventClass(n, at, shared, Struct(tuple(map(member, own)))) for at, (n, own) in kinds]
    )


def with_fields(stream: Stream, events: Records, packets: Records) -> Batch:
    """Return a batch of some packets' events."""
    from unwarp.decode.arrays import texts, to_arrow
    from unwarp.decode.rows import batch_of

    columns = {name: to_arrow(packets[name]) for name in _NUMBERS}
    sizes = np.where(packets["marks"] & IS_IPV6, 16, 4).astype(np.uint8)
    for name in _ADDRESSES:
        addresses = np.column_stack([packets[name], sizes]).view("V17").ravel()
        distinct, numbers = np.unique(addresses, return_inverse=True)
        spelled = [str(ip_address(each[: each[16]])) for each in distinct.tolist()]
        columns[name] = texts(spelled).take(to_arrow(numbers))
    return batch_of(stream, events, columns)
