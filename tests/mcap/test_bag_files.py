"""What a bag's copy keeps, what its messages show, and what damage costs."""

import json
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
import pytest
import yaml
from mcap.reader import make_reader
from mcap.records import Chunk
from mcap.stream_reader import StreamReader
from mcap_ros2.decoder import DecoderFactory
from rosbags.rosbag2 import Reader, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_idl, get_typestore

import unwarp
from support import bags
from support.bags import MS, SECOND, T0, Raw, Row, instants, sensor
from support.needs import shared
from unwarp.formats.base import Rewrite
from unwarp.formats.copies import write_copy
from unwarp.formats.find import open_traces
from unwarp.retiming.shifts import Offset

TRUE, BY_NS = instants(1), 7 * SECOND + 13
ROWS = sensor("/heat", TRUE, TRUE + MS)


def shifted(path, target):
    (trace,) = open_traces([path])
    write_copy(Rewrite(trace.retimed(Offset(BY_NS)), lambda _: target))
    return target


def chunks(path):
    with path.open("rb") as file:
        return [
            each for each in StreamReader(file, emit_chunks=True).records if isinstance(each, Chunk)
        ]


def summary(path):
    with path.open("rb") as file:
        reader = make_reader(file)
        return reader.get_summary(), list(reader.iter_attachments()), list(reader.iter_metadata())


@pytest.mark.parametrize(
    ("compression", "little"), [("ZSTD", True), ("LZ4", False), ("NONE", True)]
)
def test_only_times_change(tmp_path, compression, little):
    def rows(by_ns):
        fixed = bags.time(T0)  # a time that is no header's is data
        for n, t in enumerate(TRUE[:60] + by_ns):
            yield Row(
                "/tf", t + MS, bags.transforms((t, "x" * n), (0, "unset"), (t - 5, "b")), t + 9
            )
            yield Row(
                "/gps",
                t + MS,
                bags.make("sensor_msgs/TimeReference", bags.header(t), fixed, "a"),
                0,
            )

    def built(name, by_ns):
        def more(writer):
            writer.add_attachment(5, int(TRUE[3]) + by_ns, "calibration", "text/plain", b"kept")
            writer.add_metadata("robot", {"name": "rover"})

        return bags.write(tmp_path / name, rows(by_ns), compression, little, then=more)

    out, truth = shifted(built("in", 0), tmp_path / "out"), built("truth", BY_NS)

    assert bags.messages(out) == bags.messages(truth)
    assert summary(out)[1:] == summary(truth)[1:]
    assert summary(out)[0].statistics == summary(truth)[0].statistics
    assert [replace(c, data=b"") for c in chunks(out)] == [
        replace(c, data=b"") for c in chunks(truth)
    ]


@pytest.mark.parametrize("name", ["ros2-talker.mcap", "ros2-services.mcap"])
def test_a_real_bag_is_sound_and_moves_whole(tmp_path, name):
    path = shared(f"other/{name}")

    out, result = shifted(path, tmp_path / "out"), unwarp.merge(path, output=tmp_path / "same")

    assert (result.findings, unwarp.check(out).findings) == ([], [])
    assert (tmp_path / "same" / name).read_bytes() == path.read_bytes()
    assert (bags.log_times(out) == bags.log_times(path) + BY_NS).all()
    assert summary(out)[0].channels == summary(path)[0].channels
    for old, new in zip(unwarp.open(path), unwarp.open(out), strict=True):
        assert new.fields == {
            k: v + BY_NS if k.endswith("stamp") else v for k, v in old.fields.items()
        }


def test_a_real_bags_fields_are_those_of_the_makers_decoder():
    path = shared("other/ros2-talker.mcap")
    with path.open("rb") as file:
        theirs = list(
            make_reader(file, decoder_factories=[DecoderFactory()]).iter_decoded_messages()
        )

    for event, (_, channel, _, message) in zip(unwarp.open(path), theirs, strict=True):
        fields = {name: getattr(message, name) for name in message.__slots__}
        if stamp := fields.get("stamp"):
            fields["stamp"] = stamp.sec * SECOND + stamp.nanosec
        assert (event.name, event.fields) == (channel.topic, fields)


@pytest.mark.parametrize("little", [True, False])
def test_arrays_are_text_and_what_follows_them_is_still_aligned(tmp_path, little):
    joints = bags.make(
        "sensor_msgs/JointState",
        bags.header(T0, "é"),
        ["a", "bc"],
        np.zeros(0),
        np.array([1.5]),
        np.ones(17),
    )
    path = bags.write(tmp_path / "in", [Row("/joints", T0 + MS, joints, T0 + 9)], little=little)

    (event,) = unwarp.open(path)

    assert event.fields == {
        "header.stamp": T0,
        "header.frame_id": "é",
        "name": '["a", "bc"]',
        "position": "[]",
        "velocity": "[1.5]",
        "effort": "17 items",
        "publish_time": T0 + 9,
    }


def test_fields_are_keys(tmp_path):
    rows = ROWS + sensor("/filtered", TRUE, TRUE + 8 * MS)

    link = unwarp.order(bags.write(tmp_path / "in", rows), rule="/heat < /filtered by header.stamp")

    assert (link.pairs, link.certain) == (300, 300)


def test_a_key_may_stand_in_json(tmp_path):
    def said(topic, by_ns):
        texts = (json.dumps({"id": n}).encode() for n in range(len(TRUE)))
        raws = (Raw("Said", b"{}", text, ("jsonschema", "json")) for text in texts)
        return [Row(topic, *each) for each in zip(TRUE + by_ns, raws, strict=True)]

    path = bags.write(tmp_path / "in", said("/ask", 0) + said("/answer", MS))

    assert unwarp.order(path, rule="/ask < /answer by id").certain == 300


def test_workers_in_other_processes_give_the_same(tmp_path):
    path = bags.write(tmp_path / "in.mcap", sensor("/heat", TRUE + SECOND, TRUE))

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert unwarp.check(path, executor=pool) == unwarp.check(path)


def test_ros_1_messages_are_read_and_moved(tmp_path):
    store, kind = get_typestore(Stores.ROS1_NOETIC), "sensor_msgs/msg/Temperature"

    def built(name, by_ns):
        header = store.types["std_msgs/msg/Header"](7, bags.time(T0 + by_ns), "odd")
        payload = bytes(store.serialize_ros1(store.types[kind](header, 21.5, 0.0), kind))
        text = store.generate_msgdef(kind)[0].encode()
        raw = Raw("sensor_msgs/Temperature", text, payload, ("ros1msg", "ros1"))
        return bags.write(tmp_path / name, [Row("/heat", T0 + MS + by_ns, raw)])

    out = shifted(built("in", 0), tmp_path / "out")

    assert bags.messages(out) == bags.messages(built("truth", BY_NS))
    assert next(iter(unwarp.open(out))).fields["temperature"] == 21.5


IDL = b"""================================================================================
IDL: lab/msg/Probe
#include "std_msgs/msg/Header.idl"
module lab { module msg {
  typedef double double__2[2];
  module Probe_Constants { const string WORD = "struct a { b; };"; };
  @verbatim (language="comment", text="A probe (of sorts);" "\\n" "see http://a.example")
  struct Probe {
    @default (value=7) octet kind;  // a comment; with a semicolon
    double__2 pair; /* and } another */
    sequence<string<8>, 4> words;
    unsigned short small;
    std_msgs::msg::Header header;
  };
}; };
================================================================================
IDL: std_msgs/msg/Header
module std_msgs { module msg {
  struct Header { builtin_interfaces::msg::Time stamp; string frame_id; };
}; };
"""


def test_an_idl_definition_is_read_as_rosbags_reads_it(tmp_path):
    store = get_typestore(Stores.ROS2_JAZZY)
    store.register(get_types_from_idl(IDL.decode().split("=" * 80)[1].split("\n", 3)[3]))

    def built(name, time_ns):
        probe = store.types["lab/msg/Probe"](7, np.array([1.5, 2]), ["ab"], 9, bags.header(time_ns))
        payload = bytes(store.serialize_cdr(probe, "lab/msg/Probe"))
        raw = Raw("lab/msg/Probe", IDL, payload, ("ros2idl", "cdr"))
        return bags.write(tmp_path / name, [Row("/probe", time_ns + MS, raw)])

    out = shifted(built("in", T0), tmp_path / "out")

    assert bags.messages(out) == bags.messages(built("truth", T0 + BY_NS))
    assert list(next(iter(unwarp.open(out))).fields.values())[:4] == [7, "[1.5, 2.0]", '["ab"]', 9]


def moved_by_samples(folder, path):
    rows = (f"{t},{t + BY_NS - 500},{t + BY_NS + 500}\n" for t in TRUE[::20])
    (folder / "samples.csv").write_text("ticks,before_ns,after_ns\n" + "".join(rows))
    host = unwarp.Host(path, samples=folder / "samples.csv")
    return unwarp.merge(
        bags.write(folder / "reference.mcap", sensor("/other", TRUE[:3], TRUE[:3])),
        host,
        output=folder / "out",
        force=True,
    )


@pytest.mark.parametrize(
    ("raw", "is_reported"),
    [
        (Raw("a/B", b"{}", json.dumps({"timestamp": 5}).encode(), ("jsonschema", "json")), True),
        (Raw("a/B", b"{}", json.dumps({"value": 5}).encode(), ("jsonschema", "json")), False),
        (Raw("a/B", b"struct B { Time stamp; };", bytes(12), ("ros2idl", "cdr")), True),
        (Raw("a/B", b"std_msgs/Header header", bytes(12)), True),
        (Raw("a/B", b"builtin_interfaces/Time stamp", b"\0\1\0\0\5"), True),
        (Raw("a/B", b"B[] inner\ntime stamp", bytes(16)), True),
    ],
)
def test_stamps_that_could_not_be_read_are_reported_when_their_bag_moves(
    tmp_path, raw, is_reported
):
    path = bags.write(tmp_path / "in.mcap", [Row("/odd", t, raw) for t in TRUE[:9]])

    result = moved_by_samples(tmp_path, path)

    assert unwarp.check(path).findings == []
    assert [each.id for each in result.findings] == ["moved-events/unread-stamps"] * is_reported
    assert {each[2].data for each in bags.messages(tmp_path / "out" / "in.mcap")} == {raw.payload}


@pytest.fixture
def recording(tmp_path):
    """Two folders that rosbags wrote, joined as one recording that was split."""
    for number, part in enumerate((ROWS[:100], ROWS[100:])):
        with Writer(tmp_path / f"run{number}", version=9, storage_plugin=StoragePlugin.MCAP) as bag:
            link = bag.add_connection("/heat", part[0].message.__msgtype__, typestore=bags.store())
            for row in part:
                bag.write(link, int(row.log_ns), bags.serialised(row.message))
    folder = (tmp_path / "run0").rename(tmp_path / "run")
    shutil.copy(tmp_path / "run1" / "run1.mcap", folder)
    whole, more = (
        yaml.safe_load((each / "metadata.yaml").read_text()) for each in (folder, tmp_path / "run1")
    )
    (own,), (other,) = whole.values(), more.values()
    for key in ("relative_file_paths", "files"):
        own[key] += other[key]
    own["message_count"] = own["topics_with_message_count"][0]["message_count"] = 300
    own["duration"]["nanoseconds"] = int(TRUE[-1] - TRUE[0])
    (folder / "metadata.yaml").write_text("# kept\n" + yaml.safe_dump(whole))
    return folder


def test_a_folders_files_move_as_one_and_its_listing_is_right(recording, tmp_path):
    for _ in range(2):  # the second replaces the first
        assert moved_by_samples(tmp_path, recording).findings == []

    out = tmp_path / "out" / "run"
    with Reader(out) as reader:
        times = [time_ns for _, time_ns, _ in reader.messages()]
        assert (reader.start_time, reader.end_time - 1, reader.message_count) == (
            times[0],
            times[-1],
            300,
        )
    (listed,) = yaml.safe_load(text := (out / "metadata.yaml").read_text()).values()
    assert abs(times - TRUE - MS - BY_NS).max() < 1000
    assert text.startswith("# kept\n")
    assert [f["starting_time"]["nanoseconds_since_epoch"] for f in listed["files"]] == [
        times[0],
        times[100],
    ]


def test_a_repaired_folder_counts_what_is_left_and_one_file_comes_alone(recording, tmp_path):
    last = recording / "run1.mcap"
    last.write_bytes(last.read_bytes()[:9000])

    unwarp.fix(recording, output=tmp_path / "fixed")
    unwarp.fix(last, output=f"{tmp_path}/alone/")

    with Reader(tmp_path / "fixed") as reader:
        assert 100 < reader.message_count == len(list(reader.messages())) < 300
        assert reader.topics["/heat"].msgcount == reader.message_count
    assert not (tmp_path / "alone" / "metadata.yaml").exists()


@pytest.mark.parametrize("text", ["", "a:\n\tb: 1\n"])
def test_a_listing_that_is_not_yaml_is_reported(recording, text):
    (recording / "metadata.yaml").write_text(text)

    report = unwarp.check(recording)

    assert (report.events, [each.id for each in report.findings]) == (300, ["corrupt/bag-listing"])


def repaired(path):
    repair = unwarp.fix(path, output=path.with_name("fixed"), force=True)
    return repair, bags.log_times(path.with_name("fixed")).tolist()


@pytest.mark.parametrize("options", [{"chunk_size": 500}, {"use_chunking": False}])
def test_a_bag_cut_anywhere_keeps_exactly_its_whole_messages(tmp_path, options):
    path = bags.write(tmp_path / "in", ROWS[:20], "NONE", **options)
    whole = path.read_bytes()
    ends = [whole.index(data := each[2].data) + len(data) for each in bags.messages(path)]

    for size in [*range(8, len(whole), 211), ends[5] - 1, ends[5], len(whole) - 1]:
        path.write_bytes(whole[:size])
        repair, times = repaired(path)

        assert [each.id for each in repair.before.findings] == ["truncated/bag"], size
        assert (times, repair.findings) == (
            [r.log_ns for r, end in zip(ROWS, ends, strict=False) if end <= size],
            [],
        )


def test_a_merge_does_not_pass_over_a_bag_that_was_cut_before_its_first_message(tmp_path):
    whole = bags.write(tmp_path / "a.mcap", ROWS)
    (tmp_path / "b.mcap").write_bytes(whole.read_bytes()[:200])

    result = unwarp.merge(
        whole, unwarp.Host(tmp_path / "b.mcap", same_clock=True), output=tmp_path / "out"
    )

    assert [each.code for each in result.findings] == ["truncated"]
    assert bags.messages(tmp_path / "out" / "b.mcap") == []


def test_a_bad_checksum_is_placed_and_stands_and_a_wild_time_is_left_out(tmp_path):
    path = bags.write(tmp_path / "in", ROWS, "NONE")
    data, starts = (
        bytearray(path.read_bytes()),
        [c.chunk_start_offset for c in summary(path)[0].chunk_indexes],
    )
    at = data.index(bags.serialised(ROWS[100].message))
    data[at - 10] ^= 1  # in its log time
    path.write_bytes(data)

    repair, times = repaired(path)

    (finding,) = repair.findings
    assert (finding.id, finding.places[0].offset) == (
        "corrupt/bag-checksum",
        max(s for s in starts if s < at),
    )
    assert times == [row.log_ns for n, row in enumerate(ROWS) if n != 100]


def test_without_chunks_the_checksum_of_the_whole_is_tested(tmp_path):
    path = bags.write(tmp_path / "in", ROWS[:9], use_chunking=False)
    path.write_bytes(path.read_bytes().replace(b"base", b"vase", 1))

    assert [each.id for each in unwarp.check(path).findings] == ["corrupt/bag-checksum"]


@pytest.mark.parametrize("compression", ["ZSTD", "LZ4"])
def test_a_cut_compressed_chunk_gives_what_unpacks(tmp_path, compression):
    noise = (np.random.default_rng(n).bytes(5000).hex() for n in range(60))
    rows = [
        Row("/text", t, bags.make("std_msgs/String", s)) for t, s in zip(TRUE, noise, strict=False)
    ]
    path = bags.write(tmp_path / "in", rows, compression, chunk_size=1 << 20)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])

    _, times = repaired(path)

    assert len(times) > 30
    assert bags.decoded(tmp_path / "fixed", "/text") == [row.message for row in rows[: len(times)]]


@pytest.mark.parametrize("compression", ["ZSTD", "LZ4"])
@pytest.mark.parametrize(("number", "into"), [(0, 70), (2, 0), (2, 55)])
def test_a_ruined_chunk_costs_no_other(tmp_path, compression, number, into):
    path = bags.write(tmp_path / "in", ROWS, compression)
    data, index = bytearray(path.read_bytes()), summary(path)[0].chunk_indexes[number]
    data[index.chunk_start_offset + into : index.chunk_start_offset + into + 40] = b"\xee" * 40
    path.write_bytes(data)

    repair, times = repaired(path)

    lost = range(index.message_start_time, index.message_end_time + 1)
    places = [(f.code, f.places[0].offset) for f in repair.before.findings]
    assert places == [("corrupt", index.chunk_start_offset)]
    assert [t for t in times if t not in lost] == [
        r.log_ns for r in ROWS if int(r.log_ns) not in lost
    ]
    assert bags.stamps(tmp_path / "fixed", "/heat")[-1] == TRUE[-1]


def test_without_the_library_the_message_says_how_to_install_it(tmp_path, monkeypatch):
    path = bags.write(tmp_path / "in", ROWS[:1])
    for name in [name for name in sys.modules if name.startswith("unwarp.formats.mcap.")]:
        if not name.endswith(".format"):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "mcap.opcode", None)

    with pytest.raises(unwarp.UnwarpError, match=f"{sys.executable} -m pip install mcap pyyaml"):
        unwarp.check(path)
