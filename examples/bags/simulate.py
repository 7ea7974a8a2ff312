"""Remake rover.mcap and drone.mcap, as two robots that hear each other would record them.

The drone's clock is 3 s ahead of the rover's, and gains 25 ppm. The rover also has a lidar that
counts from its own boot, and a camera whose stamps are right but 40 ms old when they arrive.
"""

import random
import struct
from pathlib import Path

from mcap.writer import Writer

START_NS, SECOND, MS = 1_800_000_000 * 10**9, 10**9, 10**6
DEFINITION = f"""std_msgs/Header header
uint32 number
{"=" * 80}
MSG: std_msgs/Header
builtin_interfaces/Time stamp
string frame_id
"""
#: What each shows, some nanoseconds after the start.
CLOCKS = {
    "rover": lambda ns: START_NS + ns,
    "drone": lambda ns: START_NS + 3 * SECOND + ns + ns * 25 // 10**6,
    "lidar": lambda ns: 812 * SECOND + ns - ns * 40 // 10**6,
}
#: A topic, the clock of its stamps, and its least latency to each recorder that hears it.
TOPICS = (
    ("/rover/pose", "rover", {"rover": MS // 10, "drone": MS}),
    ("/drone/pose", "drone", {"rover": MS, "drone": MS // 10}),
    ("/scan", "lidar", {"rover": 2 * MS}),
    ("/camera", "rover", {"rover": 40 * MS}),
)

random.seed(1)
heard = {"rover": [], "drone": []}
for topic, clock, latencies in TOPICS:
    for number in range(300):
        true_ns = number * 100 * MS + random.randrange(10 * MS)
        stamp = divmod(CLOCKS[clock](true_ns), SECOND)
        payload = b"\0\1\0\0" + struct.pack("<iII8sI", *stamp, 5, b"base", number)
        for name, least_ns in latencies.items():
            arrival_ns = true_ns + least_ns + int(random.expovariate(5 / MS))
            heard[name].append((CLOCKS[name](arrival_ns), topic, payload))

for name, messages in heard.items():
    with Path(__file__).with_name(f"{name}.mcap").open("wb") as file:
        writer, channels = Writer(file), {}
        writer.start("ros2")
        schema = writer.register_schema("example/msg/Sample", "ros2msg", DEFINITION.encode())
        for log_ns, topic, payload in sorted(messages):
            channels[topic] = channels.get(topic) or writer.register_channel(topic, "cdr", schema)
            writer.add_message(channels[topic], log_ns, payload, publish_time=log_ns)
        writer.finish()
