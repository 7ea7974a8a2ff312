"""The scanner against the standard library's parser."""

import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unwarp import UnwarpError, limits
from unwarp.jsonscan import Kind, Patterns, scan

KEYS = st.sampled_from(["a", "b", "é", "", 'q"\\'])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=12,
)
DOCUMENTS = st.lists(st.lists(VALUES, max_size=5) | st.dictionaries(KEYS, VALUES), max_size=3)
WANTED = [("*",), ("*", "*"), ("a", "*"), ("*", "é"), ("*", 'q"\\', "*"), ("*", "")]
EVENTS = Patterns(["events.*.n"], records=["events.*"])


def members(value, pattern, key=None):
    if not pattern:
        yield key, value
    elif isinstance(value, dict | list):
        for name, each in value.items() if isinstance(value, dict) else ((None, v) for v in value):
            if pattern[0] in ("*", name):
                yield from members(each, pattern[1:], name)


def read(tmp_path, data, patterns, pattern, **options):
    """Return a pattern's values as text, and the file with its holes filled."""
    path = tmp_path / "a.json"
    path.write_bytes(data)
    chunks = list(scan(path, patterns, **options))
    holes = [hole for chunk in chunks for hole in chunk.holes]
    for hole in reversed(holes):
        data = data[: hole.start] + hole.filler + data[hole.end :]
    return [text for chunk in chunks for text in chunk[pattern].text().to_pylist()], holes, data


def events(count):
    return [{"n": n, "list": [{"n": -1}, {"n": -2}], "args": {"n": "x"}} for n in range(count)]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(DOCUMENTS, st.sampled_from([None, 1]), st.booleans(), st.integers(1, 200))
def test_values_keys_and_spans_are_those_of_the_standard_parser(
    tmp_path_factory, documents, indent, escapes, window
):
    data = "\r\n".join(json.dumps(d, indent=indent, ensure_ascii=escapes) for d in documents)
    path, data = tmp_path_factory.getbasetemp() / "any.json", data.encode()
    path.write_bytes(data)

    chunks = list(scan(path, Patterns(WANTED, records=["*"]), window_bytes=window))

    assert not any(chunk.holes for chunk in chunks)
    for pattern in WANTED:
        found = []
        for values in (chunk[pattern] for chunk in chunks):
            texts, keys = values.text().to_pylist(), values.keys().to_pylist()
            for start, end, kind, text, key in zip(
                values.starts, values.ends, values.kinds, texts, keys, strict=True
            ):
                value = json.loads(data[start:end])
                assert value == (text if kind in (Kind.STRING, Kind.NULL) else json.loads(text))
                found.append((key, value))
        assert found == [each for d in documents for each in members(d, pattern)]


def test_values_know_their_record_and_the_container_that_began_in_an_earlier_chunk(tmp_path):
    groups = [{"items": [{"n": 1}, {}, {"n": 3}], "name": "x"}, {"items": [{"n": 4}], "name": "y"}]
    (path := tmp_path / "a.json").write_text(json.dumps(groups))
    patterns = Patterns(["*", "*.name", "*.items.*.n"], records=["*.items.*"])
    names, items = {}, []

    for chunk in scan(path, patterns, window_bytes=9):
        outer, name, item = chunk["*"], chunk["*.name"], chunk["*.items.*"]
        names |= zip(outer.starts[name.owners(outer)], name.text().to_pylist(), strict=True)
        numbers = chunk["*.items.*.n"].per(item).text().to_pylist()
        assert chunk.members("*.items.*", ["*.items.*.n"])[1].text().to_pylist() == numbers
        items += zip(outer.starts[item.owners(outer)], numbers, strict=True)

    assert [(names[g], n) for g, n in items] == [("x", "1"), ("x", None), ("x", "3"), ("y", "4")]


@pytest.mark.parametrize("window", [7, 1 << 20])
def test_a_file_cut_anywhere_keeps_its_whole_records_and_can_be_closed(tmp_path, window):
    data = json.dumps({"v": 12, "events": events(3), "after": "it"}).encode()
    ends = [at + 5 for at in range(len(data)) if data.startswith(b'"x"}}', at)]
    for size in range(1, len(data)):
        found, holes, mended = read(
            tmp_path, data[:size], EVENTS, "events.*.n", window_bytes=window
        )

        whole = sum(end <= size for end in ends)
        assert found == [str(n) for n in range(whole)]
        assert [(hole.at, hole.is_cut) for hole in holes] == [(size, True)]
        assert json.loads(mended).get("events", []) == events(whole)
        assert json.loads(mended).get("v", 12) == 12


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_zeroed_bytes_cost_only_the_records_that_they_touch(tmp_path, indent):
    data = json.dumps({"events": events(5), "after": 1}, indent=indent).encode()
    starts = [data.rindex(b"{", 0, data.index(b'"n": %d' % n)) for n in range(5)]
    for at in range(starts[0], starts[3], 3):
        broken = data[:at] + bytes(6) + data[at + 6 :]

        found, holes, mended = read(tmp_path, broken, EVENTS, "events.*.n", window_bytes=100)

        spared = [n for n in range(5) if at + 6 <= starts[n] or (n < 4 and starts[n + 1] <= at)]
        assert set(spared) <= set(map(int, found)) <= set(range(5))
        assert [hole.at for hole in holes] == [at]
        assert json.loads(mended) == {"events": [events(5)[int(n)] for n in found], "after": 1}


@pytest.mark.parametrize("record", ["", "events.*"])
def test_a_line_cut_short_does_not_take_the_next_with_it(tmp_path, record):
    lines = [json.dumps({"events": [each]}).encode() for each in events(4)]
    for size in range(13, len(lines[1]) - 2):
        data = b"\n".join([lines[0], lines[1][:size], *lines[2:], b""])

        found, holes, mended = read(
            tmp_path, data, Patterns(["events.*.n"], [record]), "events.*.n"
        )

        assert (found, len(holes)) == (["0", "2", "3"], 1)
        kept = [each for line in mended.splitlines() for each in json.loads(line)["events"]]
        assert [each["n"] for each in kept] == [0, 2, 3]


def test_parts_read_again_give_each_record_and_hole_once(tmp_path):
    data = json.dumps({"events": events(40)}).encode().replace(b'"n": 17', b"?")[:-30]
    whole, holes, _ = read(tmp_path, data, EVENTS, "events.*.n")
    chunks = list(scan(tmp_path / "a.json", EVENTS, window_bytes=150))

    parts = [
        read(tmp_path, data, EVENTS, "events.*.n", begin=begin, end=end, window_bytes=window)
        for (begin, end), window in zip(
            pickle.loads(pickle.dumps([(each.begin, each.end.offset) for each in chunks])),
            [50, 1000] * len(chunks),
            strict=False,
        )
    ]

    assert [n for part in parts for n in part[0]] == whole
    assert whole == [str(n) for n in range(39) if n != 17]
    assert [hole for part in parts for hole in part[1]] == holes


@pytest.mark.parametrize("tail", [b"", b",\n", b",]"])
def test_an_array_may_stay_open_if_the_format_says_so(tmp_path, tail):
    data, patterns = b'\xef\xbb\xbf[{"n":NaN},{"n":-Infinity}' + tail, Patterns(["*.n"], ["*"])

    assert read(tmp_path, data, patterns, "*.n", may_stay_open=True)[:2] == (
        ["NaN", "-Infinity"],
        [],
    )
    assert len(read(tmp_path, data, patterns, "*.n")[1]) == (tail != b",]")


def test_text_that_is_no_unicode_is_spelled_out(tmp_path):
    data = b'["\xff\\ud800 C:\\dir\t\\ud83d\\ude00"]'

    assert read(tmp_path, data, Patterns([], ["*"]), "*")[0] == ["\\xff\\ud800 C:\\dir\t😀"]


def test_limits_and_utf16_are_refused_with_the_cause(tmp_path, monkeypatch):
    patterns, deepest = Patterns([], ["*"]), b"[" * limits.JSON_DEPTH + b"]" * limits.JSON_DEPTH
    assert not read(tmp_path, deepest, patterns, "*")[1]
    with pytest.raises(UnwarpError, match="byte 256: values nest more than 256 deep"):
        read(tmp_path, b"[" + deepest, patterns, "*")
    with pytest.raises(UnwarpError, match="is UTF-16"):
        read(tmp_path, "[1]".encode("utf-16"), patterns, "*")
    monkeypatch.setattr(limits, "JSON_RECORD_BYTES", 1 << 20)
    with pytest.raises(UnwarpError, match="longer than 1 MiB"):
        read(tmp_path, b'["' + b"x" * (2 << 20) + b'"]', patterns, "*")
