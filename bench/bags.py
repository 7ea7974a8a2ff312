"""Time a bag's repair beside the makers' libraries: bags.py [--messages N].

An IMU and a camera count a clock that is off. Their script is told the shift: it decodes each
message, changes its stamp and writes it again. `unwarp fix` finds the shift, and checks its output.
"""

import argparse
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from mcap.writer import Writer
from rosbags.typesys import Stores, get_typestore

EPOCH_NS, OFFSET_NS, STEP_NS, SECOND = 1_800_000_000 * 10**9, 2 * 10**9, 5_000_000, 10**9
KINDS = {"imu": "sensor_msgs/msg/Imu", "camera": "sensor_msgs/msg/CompressedImage"}
THEIRS = f"""
import sys
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from mcap_ros2.writer import Writer
reader = make_reader(open(sys.argv[1], "rb"), decoder_factories=[DecoderFactory()])
writer, schemas = Writer(sys.argv[2]), {{}}
for schema, channel, message, decoded in reader.iter_decoded_messages():
    if schema.id not in schemas:
        schemas[schema.id] = writer.register_msgdef(schema.name, schema.data.decode())
    decoded.header.stamp.sec -= {OFFSET_NS // SECOND}
    writer.write_message(channel.topic, schemas[schema.id], decoded, message.log_time)
writer.finish()
"""


def write(path, topic, count):
    random, store = np.random.default_rng(1), get_typestore(Stores.ROS2_JAZZY)
    true_ns = EPOCH_NS + STEP_NS * np.arange(count) + random.integers(1000, size=count)
    log_ns = true_ns + 300_000 + random.exponential(100_000, count).astype(np.int64)
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start("ros2")
        text = store.generate_msgdef(KINDS[topic], ros_version=2)[0].encode()
        schema = writer.register_schema(KINDS[topic], "ros2msg", text)
        channel = writer.register_channel(f"/{topic}", "cdr", schema)
        for stamp_ns, time_ns in zip((true_ns + OFFSET_NS).tolist(), log_ns.tolist(), strict=True):
            data = b"\0\1\0\0" + struct.pack("<iII4s", *divmod(stamp_ns, SECOND), 4, b"abc")
            if topic == "imu":
                data += random.random(37).tobytes()
            else:
                data += struct.pack("<I4sI", 4, b"png", 100_000) + random.bytes(100_000)
            writer.add_message(channel, time_ns, data, time_ns)
        writer.finish()


def cost(*words):
    child = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, "check" in words), words
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss >> 10} MiB"


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("--messages", type=int, default=200_000)
    count = parser.parse_args().messages
    print("| Bag | `check` | `fix` | `mcap-ros2-support` |\n| --- | --- | --- | --- |")
    for topic, own in (("imu", count), ("camera", count // 100)):
        with tempfile.TemporaryDirectory() as folder:
            bag, ours, theirs = (Path(folder) / f"{name}.mcap" for name in ("in", "ours", "theirs"))
            write(bag, topic, own)
            cells = [f"{own:,} {topic} messages, {bag.stat().st_size / 1e6:.0f} MB"]
            cells += (
                cost("-m", "unwarp", "check", bag),
                cost("-m", "unwarp", "fix", bag, "-o", ours),
            )
            print("|", " | ".join([*cells, cost("-c", THEIRS, bag, theirs)]), "|")


if __name__ == "__main__":
    main()
