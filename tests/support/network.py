"""Simulated hosts with drifting clocks that exchange TCP segments, traced as lttng-modules does.

Each event's `skbaddr` holds its true time, which is what the first host's clock shows.
"""

import struct
import uuid

import numpy as np

EPOCH_NS = 1_800_000_000 * 10**9

_METADATA = """/* CTF 1.8 */
typealias integer { size = 8; align = 8; } := u8;
typealias integer { size = 32; align = 8; } := u32;
typealias integer { size = 64; align = 8; } := u64;
typealias integer { size = 16; align = 8; byte_order = be; } := be16;
typealias integer { size = 32; align = 8; byte_order = be; } := be32;
trace { major = 1; minor = 8; byte_order = le; packet.header := struct { u32 magic; }; };
env { hostname = "%(name)s"; domain = "kernel"; tracer_name = "lttng-modules"; tracer_major = 2;
      tracer_minor = 13; };
clock { name = monotonic; uuid = "%(uuid)s"; freq = 1000000000; offset = %(offset)d; };
typealias integer { size = 64; align = 8; map = clock.monotonic.value; } := stamp;
stream {
    packet.context := struct {
        stamp timestamp_begin; stamp timestamp_end; u64 content_size; u64 packet_size; u32 cpu_id;
    };
    event.header := struct { u8 id; stamp timestamp; };
};
event { name = "net_dev_queue"; id = 0; fields := struct { %(segment)s }; };
event { name = "net_if_receive_skb"; id = 1; fields := struct { %(segment)s }; };
"""
_SEGMENT = """
    u64 _skbaddr;
    string _name;
    enum : u8 { "_unknown" = 0, "_ipv4" = 1, "_ipv6" = 2 } _network_header_type;
    variant <_network_header_type> {
        struct { } _unknown;
        struct { u8 _ttl; %(transport)s } _ipv4;
        struct { be16 _payload_len; %(transport)s } _ipv6;
    } _network_header;
"""
_TRANSPORT = """
    enum : u8 { "_unknown" = 0, "_tcp" = 1 } _transport_header_type;
    variant <_transport_header_type> {
        struct { } _unknown;
        struct {
            be16 _source_port; be16 _dest_port; be32 _seq; be32 _ack_seq;
            integer { size = 4; align = 4; byte_order = be; } _data_offset;
            integer { size = 3; align = 1; byte_order = be; } _reserved;
            integer { size = 9; align = 1; byte_order = be; } _flags;
            be16 _window_size; be16 _checksum; be16 _urg_ptr;
        } _tcp;
    } _transport_header;
"""


def _event(ticks, true_ns, kind, seq):
    """Odd segments go over IPv6; number 0 is not IP at all."""
    start = struct.pack("<BQQ5s", kind, ticks, true_ns, b"eth0")
    tcp = struct.pack(">BHHIIHHHH", 1, 80, 5000, seq, 7, 0x5018, 512, kind, 0)
    return start + ((b"\2\0\0" if seq % 2 else b"\1\x40") + tcp if seq else b"\0")


def write_host(folder, events, clock_name=None, offset_ns=EPOCH_NS):
    """Write (ticks, true_ns, 0 to send or 1 to receive, seq), dealt out to two CPUs."""
    folder.mkdir(parents=True)
    identity = uuid.uuid5(uuid.NAMESPACE_OID, clock_name or folder.name)
    values = {"name": folder.name, "uuid": identity, "offset": offset_ns}
    values["segment"] = _SEGMENT % {"transport": _TRANSPORT}
    (folder / "metadata").write_text(_METADATA % values)
    for cpu in range(2):
        own = sorted(events)[cpu::2]
        with (folder / f"channel0_{cpu}").open("wb") as file:
            for start in range(0, len(own), 500):
                part = own[start : start + 500]
                body = b"".join(_event(*event) for event in part)
                bits = 8 * (40 + len(body))
                file.write(
                    struct.pack("<IQQQQI", 0xC1FC1FC1, part[0][0], part[-1][0], bits, bits, cpu)
                )
                file.write(body)
    return folder


def simulate_hosts(folder, floors_ns, seed=0, seconds=20, messages=1500, slew_ppm=0, clones=False):
    """Write a trace for each host. `floors_ns` gives the least latency from one to another.

    The other hosts' clocks are slewed from the 5th second to the 10th. Clones have one clock UUID.
    """
    rng = np.random.default_rng(seed)
    names = list(dict.fromkeys(name for link in floors_ns for name in link))
    events, seq = {name: [(10**9, 0, 0)] for name in names}, 0
    for (sender, receiver), floor_ns in floors_ns.items():
        for sent in rng.integers(10**9, (1 + seconds) * 10**9, messages).tolist():
            seq += 1
            events[sender].append((sent, 0, seq))
            events[receiver].append((sent + floor_ns + int(rng.exponential(8000)), 1, seq))
    for number, name in enumerate(names):
        true_ns, kinds, seqs = np.array(events[name]).T
        boot_ns, wall_error_ns = rng.integers(10**11), rng.integers(-(10**8), 10**8)
        drift_ns = rng.uniform(-60e-6, 60e-6) * true_ns + 3000 * np.sin(true_ns / 5e9 + number)
        drift_ns += slew_ppm * 1e-6 * true_ns.clip(5 * 10**9, 10**10)
        ticks = true_ns + bool(number) * (boot_ns + drift_ns.astype(int))
        rows = np.column_stack([ticks, EPOCH_NS + true_ns, kinds, seqs]).tolist()
        offset_ns = EPOCH_NS + bool(number) * int(wall_error_ns - boot_ns)
        write_host(folder / name, rows, "clone" if clones else None, offset_ns)
    return [folder / name for name in names]
