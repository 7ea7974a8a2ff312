"""MCAP bags, by the makers' writer. Every message has a header, an identity and its seal."""

import struct

from jobs.formats.base import TODAY_NS, Format, seal
from support import bags

_DEFINITION = (
    b"std_msgs/Header header\nuint32 ident\nuint32 seal\n" + b"=" * 80 + b"\nMSG: std_msgs/Header\n"
    b"builtin_interfaces/Time stamp\nstring frame_id\n"
)
#: Added to a message's identity, for the event of its stamp and that of its publish time.
STAMP, PUBLISH = 10**6, 2 * 10**6


class Bag(Format):
    name = "mcap"

    def __init__(self, random, first_ident=0):
        super().__init__(random)
        self.compression, self.order = random.choice(("ZSTD", "LZ4", "NONE")), random.choice("<<>")
        self.chunk_size, self.first_ident, self.rows = (
            random.choice((500, 1 << 20)),
            first_ident,
            [],
        )

    def add(self, topic, stamp_ns, publish_ns, log_ns):
        """Take a message's three readings, and return its identity."""
        ident = self.first_ident + len(self.rows) + 1
        values = *divmod(TODAY_NS + stamp_ns, 10**9), 4, b"imu", ident, seal(ident)
        payload = bytes([0, self.order == "<", 0, 0]) + struct.pack(f"{self.order}iII4sII", *values)
        raw = bags.Raw("jobs/msg/Sealed", _DEFINITION, payload)
        self.rows.append(bags.Row(topic, TODAY_NS + log_ns, raw, TODAY_NS + publish_ns))
        return ident

    def write(self, path):
        return bags.write(path, self.rows, self.compression, chunk_size=self.chunk_size)

    def identify(self, event):
        more = {"stamp": STAMP, "publish": PUBLISH}.get(event["name"].rpartition(".")[2], 0)
        return (ident := super().identify(event)) and ident + more
