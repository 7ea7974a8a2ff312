"""Bags made and read by others' code: rosbags serialises the messages, and mcap stores them."""

from dataclasses import is_dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from mcap.reader import NonSeekingReader, SeekingReader
from mcap.writer import CompressionType, Writer
from rosbags.typesys import Stores, get_typestore

SECOND, MS = 10**9, 10**6
T0 = 1_760_000_000 * SECOND


@cache
def store():
    return get_typestore(Stores.ROS2_JAZZY)


def make(kind, *values):
    package, name = kind.split("/")
    return store().types[f"{package}/msg/{name}"](*values)


def time(ns):
    return make("builtin_interfaces/Time", *divmod(int(ns), SECOND))


def header(ns, frame="base"):
    return make("std_msgs/Header", time(ns), frame)


def heat(ns, value=0, frame="base"):
    return make("sensor_msgs/Temperature", header(ns, frame), float(value), 0.25)


def transforms(*stamped):
    """Each is a stamp and a child frame."""
    still = make("geometry_msgs/Quaternion", 0, 0, 0, 1)
    move = make("geometry_msgs/Transform", make("geometry_msgs/Vector3", 1, 2, 3), still)
    each = (make("geometry_msgs/TransformStamped", header(t, "map"), c, move) for t, c in stamped)
    return make("tf2_msgs/TFMessage", list(each))


def service_event(step, ns, number):
    """Of a service whose request and response are empty."""
    gid = np.arange(16, dtype=np.uint8)
    info = make("service_msgs/ServiceEventInfo", step, time(ns), gid, number)
    return Raw("std_srvs/srv/Empty_Event", b"---\n", serialised(info) + bytes(8))


class Raw(NamedTuple):
    kind: str
    definition: bytes
    payload: bytes
    encodings: tuple[str, str] = "ros2msg", "cdr"


class Row(NamedTuple):
    topic: str
    log_ns: int
    message: object
    publish_ns: int | None = None


def serialised(message, little=True):
    return bytes(store().serialize_cdr(message, message.__msgtype__, little_endian=little))


@cache
def _definition(kind):
    return store().generate_msgdef(kind, ros_version=2)[0].encode()


def write(path, rows, compression="ZSTD", little=True, sort=True, then=None, **options):
    """`then` is given the writer before it finishes."""
    with path.open("wb") as file:
        options = {"chunk_size": 4096, "enable_data_crcs": True} | options
        writer, channels = Writer(file, compression=CompressionType[compression], **options), {}
        writer.start("ros2")
        for topic, log_ns, raw, publish_ns in sorted(rows, key=lambda r: r[1] * sort):
            if not isinstance(raw, Raw):
                raw = Raw(raw.__msgtype__, _definition(raw.__msgtype__), serialised(raw, little))
            if topic not in channels:
                schema = writer.register_schema(raw.kind, raw.encodings[0], raw.definition)
                channels[topic] = writer.register_channel(topic, raw.encodings[1], schema)
            publish_ns = log_ns if publish_ns is None else publish_ns
            writer.add_message(channels[topic], int(log_ns), raw.payload, int(publish_ns))
        if then:
            then(writer)
        writer.finish()
    return path


def messages(path):
    """Return each one's schema, channel and message in file order. Checksums and index must fit."""
    with path.open("rb") as file:
        found = list(NonSeekingReader(file, True).iter_messages(log_time_order=False))
        file.seek(0)
        reader = SeekingReader(file, validate_crcs=True)
        indexed, totals = list(reader.iter_messages()), reader.get_summary().statistics
    times = sorted(each[2].log_time for each in found)
    assert [each[2].log_time for each in indexed] == times
    assert totals.message_count == len(times)
    assert [totals.message_start_time, totals.message_end_time] == (
        times[:1] + times[-1:] or [0, 0]
    )
    return found


def decoded(path, topic):
    own = (each for each in messages(path) if each[1].topic == topic)
    return [store().deserialize_cdr(message.data, schema.name) for schema, _, message in own]


def _headers(value):
    if getattr(value, "__msgtype__", "") == "std_msgs/msg/Header":
        yield value.stamp.sec * SECOND + value.stamp.nanosec
    elif is_dataclass(value) or isinstance(value, list):
        for each in value if isinstance(value, list) else vars(value).values():
            yield from _headers(each)


def stamps(path, topic):
    return np.array(list(_headers(decoded(path, topic))))


def log_times(path, topic=None):
    return np.array([m.log_time for _, own, m in messages(path) if topic in (None, own.topic)])


def instants(seed, count=300, seconds=30):
    """Return true times, about evenly spaced."""
    step = seconds * SECOND // count
    return T0 + step * np.arange(count) + np.random.default_rng(seed).integers(0, step // 4, count)


def delays(seed, least_ns, count=300, mean_ns=200_000):
    return least_ns + np.random.default_rng([seed, 1]).exponential(mean_ns, count).astype(np.int64)


def read_by(true_ns, offset_ns, ppm=0):
    """Return what a clock shows."""
    return true_ns + offset_ns + ((true_ns - T0) * (ppm * 1e-6)).astype(np.int64)


def sensor(topic, stamps_ns, arrivals_ns, publish_ns=None):
    columns = zip(
        stamps_ns, arrivals_ns, arrivals_ns if publish_ns is None else publish_ns, strict=True
    )
    return [Row(topic, log, heat(own, n), sent) for n, (own, log, sent) in enumerate(columns)]
