"""Files that are recognised but not read. Where the converter is at hand, its command is run."""

import os
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

import unwarp
from support import bags
from support.needs import FPGA_JOB

KIND, TIMES = "std_msgs/msg/UInt32", [bags.T0 + n for n in (5, 70, 900)]


def command_for(path):
    with pytest.raises(unwarp.UnwarpError, match="is not read directly") as caught:
        unwarp.check(path)
    return caught.value.advice.splitlines()[-1].strip()


@pytest.mark.parametrize("name", ["it's old.bag", "in sqlite", "in sqlite/in sqlite.db3"])
def test_a_ros_bag_opens_after_the_command_that_is_given(name, tmp_path):
    path, is_old = tmp_path / name.partition("/")[0], name.endswith(".bag")
    store = get_typestore(Stores.ROS1_NOETIC) if is_old else bags.store()
    with rosbag1.Writer(path) if is_old else rosbag2.Writer(path, version=9) as bag:
        link = bag.add_connection("/count", KIND, typestore=store)
        serialise = store.serialize_ros1 if is_old else store.serialize_cdr
        for time_ns in TIMES:
            bag.write(link, time_ns, serialise(store.types[KIND](7), KIND))
    programs = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    words = shlex.split(command_for(tmp_path / name))
    subprocess.run(words, cwd=tmp_path, env=os.environ | programs, check=True)

    (converted,) = tmp_path.glob("*-mcap")
    assert [(e.time_ns, e.fields) for e in unwarp.open(converted)] == [
        (t, {"data": 7}) for t in TIMES
    ]


def test_a_perfetto_trace_is_told_by_its_packets_and_text_is_not(tmp_path):
    unwarp.export(FPGA_JOB / "trace", output=tmp_path / "-my.pftrace", to="perfetto")
    (tmp_path / "text").write_bytes(b"\n\x01a blank line and a control character\n")

    assert (
        command_for(tmp_path / "-my.pftrace") == f"traceconv json {tmp_path}/-my.pftrace ./-my.json"
    )
    with pytest.raises(unwarp.UnwarpError, match="not a trace"):
        unwarp.check(tmp_path / "text")


def test_a_zip_is_a_sigrok_session_only_if_it_starts_as_one(tmp_path):
    for name, first in (("a.sr", "version"), ("b.zip", "readme")):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr(first, "2")

    assert command_for(tmp_path / "a.sr").startswith("sigrok-cli -i ")
    with pytest.raises(unwarp.UnwarpError, match="not a trace"):
        unwarp.check(tmp_path / "b.zip")


def test_beside_a_trace_that_is_read_such_a_file_is_passed_over(tmp_path):
    (tmp_path / "run.mcap.zstd").write_bytes(zstandard.compress(b"anything"))
    assert command_for(tmp_path) == f"zstd -d {tmp_path}/run.mcap.zstd -o run.mcap"

    bags.write(tmp_path / "run.mcap", bags.sensor("/heat", TIMES, TIMES))

    assert unwarp.check(tmp_path).events == 3
