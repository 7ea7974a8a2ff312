"""A damaged trace.dat keeps its intact events, gains none, and says where the damage is."""

import random
import zlib

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from make_trace_dat import OFFSET, Instance, Machine, TraceDat
from support.ftrace import dat_of, every_kind_of_field, read, times, verdicts
from support.needs import shared
from unwarp import fix, limits
from unwarp.errors import UnwarpError

M = Machine()
PAGE, RECORD, PER_PAGE = 4096, 68, 59
TICKS = list(range(1000, 1000 + 10 * 30 * PER_PAGE, 10))  # 30 pages, so 3 chunks
CORRUPT, TRUNCATED = [("corrupt", "fault")], [("truncated", "fault")]
PLAIN = bytes(dat_of(TICKS))
SECOND_PAGE = len(PLAIN) - 29 * PAGE


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("damage") / "trace.dat"

    def load(data):
        path.write_bytes(data)
        return read(path)

    return load


def patched(data, offset, new):
    return data[:offset] + new + data[offset + len(new) :]


@pytest.mark.parametrize(
    ("offset", "new", "kept"),
    [
        (0, bytes(PAGE), 0),
        (0, random.Random(1).randbytes(PAGE), 0),
        (8, M.pack("Q", 5000), 0),  # longer than the page
        (16 + 7 * RECORD, bytes(300), 7),
        (16 + 7 * RECORD, M.header(0, 1) + M.pack("I", 2**32 - 1), 7),
        (16 + 7 * RECORD, M.header(3, 1), 7),  # shorter than its format
    ],
    ids=["zeros", "garbage", "page length", "run of zeros", "record length", "short record"],
)
def test_reading_resumes_at_the_page_after_the_damage(offset, new, kept, load):
    events, findings = load(patched(PLAIN, SECOND_PAGE + offset, new))

    assert times(events) == TICKS[: PER_PAGE + kept] + TICKS[2 * PER_PAGE :]
    assert verdicts(findings) == CORRUPT
    assert findings[0].places[0].offset == SECOND_PAGE + (offset if kept else 0)


def test_a_repair_does_not_vouch_for_times_after_an_undeclared_id(tmp_path):
    (tmp_path / "in.dat").write_bytes(patched(PLAIN, SECOND_PAGE + 20 + 7 * RECORD, b"\7\7"))

    assert not fix(tmp_path / "in.dat", output=tmp_path / "out.dat").ok


def test_a_run_of_ones_is_not_taken_for_absolute_stamps(load):
    events, findings = load(patched(PLAIN, SECOND_PAGE + 16 + 7 * RECORD, b"\xff" * 2 * RECORD))

    assert times(events) == TICKS[: PER_PAGE + 7] + TICKS[2 * PER_PAGE :]
    assert verdicts(findings) == CORRUPT


@pytest.mark.parametrize("page", [1, 29])
def test_an_undeclared_id_costs_only_its_own_event(page, load):
    record = SECOND_PAGE + (page - 1) * PAGE + 16 + 7 * RECORD

    events, findings = load(patched(PLAIN, record + 4, M.pack("H", 999)))

    assert times(events) == TICKS[: page * PER_PAGE + 7] + TICKS[page * PER_PAGE + 8 :]
    assert (verdicts(findings), findings[0].places[0].offset) == (CORRUPT, record)


def test_garbage_that_frames_as_a_record_does_not_shift_later_times(load):
    garbage = M.header(16, 10**7) + M.pack("H", 999)

    events, _ = load(patched(PLAIN, SECOND_PAGE + 16 + 7 * RECORD, garbage))

    assert times(events) == TICKS[: PER_PAGE + 7] + TICKS[2 * PER_PAGE :]


@given(record=st.integers(0, PER_PAGE - 1), size=st.integers(8, 2000), seed=st.integers())
def test_a_hole_of_garbage_invents_no_event(record, size, seed, load):
    start = SECOND_PAGE + 16 + record * RECORD

    events, findings = load(patched(PLAIN, start, random.Random(seed).randbytes(size)))

    assert {*TICKS[: PER_PAGE + record], *TICKS[3 * PER_PAGE :]} <= set(times(events)) <= set(TICKS)
    assert {finding.code for finding in findings} == {"corrupt"}


def test_a_pointer_out_of_its_record_is_not_followed(load):
    data = bytes(every_kind_of_field(M))

    events, findings = load(data.replace(M.pack("I", 7 << 16 | 44), M.pack("I", 7 << 16 | 4400)))

    assert (events, verdicts(findings)) == ([], CORRUPT)


@given(size=st.integers(SECOND_PAGE - PAGE, len(PLAIN) - 1))
def test_a_cut_file_keeps_every_whole_event(size, load):
    pages, rest = divmod(size - SECOND_PAGE + PAGE, PAGE)

    events, findings = load(PLAIN[:size])

    assert times(events) == TICKS[: pages * PER_PAGE + min(max(rest - 16, 0) // RECORD, PER_PAGE)]
    assert (verdicts(findings), findings[0].places[0].offset) == (TRUNCATED, size)


@pytest.mark.parametrize("compression", ["none", "zstd", "zlib"])
def test_version_7_is_read_without_its_table_of_cpus(compression, load):
    data = bytes(dat_of(TICKS, TICKS, [7], version=7, compression=compression))
    whole, _ = load(data)

    without_table, findings = load(data[:-100])
    assert (without_table, verdicts(findings)) == (whole, TRUNCATED)

    events, findings = load(data[: whole[-2].offset + 20])
    assert times(events) == (TICKS * 2)[: len(events)]
    assert len(events) >= len(TICKS) + 20 * PER_PAGE
    assert {(e.stream, e.context["cpu_id"]) for e in events} == {("unknown0", -1), ("unknown1", -1)}
    assert set(verdicts(findings)) == set(TRUNCATED)


def test_a_real_compressed_file_is_read_up_to_its_cut(load):
    data = shared("ftrace/arm64-v7zstd-1.dat").read_bytes()

    events, findings = load(data[:688128])  # where trace-cmd dump says that CPU 3 starts

    assert len(events) == 783 + 468 + 731
    assert verdicts(findings) == TRUNCATED


@pytest.mark.parametrize("compression", ["zstd", "zlib"])
@pytest.mark.parametrize(
    ("offset", "new"),
    [(0, b"\xff" * 4), (4, b"\xff" * 4), (0, M.pack("I", 20)), (8, bytes(4)), (12, b"\xff" * 40)],
    ids=["packed size", "size", "small packed size", "signature", "contents"],
)
def test_reading_resumes_at_the_chunk_after_the_damage(compression, offset, new, load):
    data = bytes(dat_of(TICKS, version=7, compression=compression))
    chunk = load(data)[0][10 * PER_PAGE].offset

    events, findings = load(patched(data, chunk + offset, new))

    assert times(events) == TICKS[: 10 * PER_PAGE] + TICKS[20 * PER_PAGE :]
    assert (verdicts(findings), findings[0].places[0].offset) == (CORRUPT, chunk)


@pytest.mark.parametrize(("name", "pack"), [("zstd", zstandard.compress), ("zlib", zlib.compress)])
@pytest.mark.parametrize("claim", [PAGE, 2 * limits.FTRACE_CHUNK_BYTES])
def test_a_decompression_bomb_is_not_unpacked(name, pack, claim, load):
    class Bombed(TraceDat):
        def _chunked(self, data, page_size):
            bomb = pack(bytes(2 * limits.FTRACE_CHUNK_BYTES))
            return M.pack("III", 2, len(bomb), claim) + bomb + self._packed(data)

    pages = M.pages([(5, M.switch(1, 0, 1))])

    events, findings = load(bytes(Bombed([Instance([pages])], version=7, compression=name)))

    assert (times(events), verdicts(findings), findings[0].count) == ([5], CORRUPT, 1)


def test_an_absurd_size_does_not_give_one_cpu_the_events_of_the_next(load):
    data = bytes(dat_of([1, 2], [3]))

    events, findings = load(patched(data, data.index(b"flyrecord") + 18, M.pack("Q", 2**60)))

    assert [(e.stream, e.time_ns) for e in events] == [("cpu0", 1), ("cpu0", 2), ("cpu1", 3)]
    assert verdicts(findings) == CORRUPT


def test_lost_task_names_do_not_stop_the_reading(load):
    data = bytes(dat_of([5], version=7))

    (event,), findings = load(patched(data, data.index(b"1 task1\n") - 8, b"\xff" * 8))

    assert (event.context["comm"], verdicts(findings)) == ("<...>", CORRUPT)


def test_a_chain_of_options_that_loops_ends(load):
    data = bytes(dat_of([5], version=7))
    first = data[24:32]

    events, findings = load(patched(data, len(data) - 17 - 8, first))

    assert (times(events), verdicts(findings)) == ([5], CORRUPT)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (PLAIN[:700], r"byte \d+: an event format needs [\d,]+ bytes, but only \d+ are left"),
        (patched(PLAIN, 10, b"8"), "version '8'; unwarp reads 6 and 7"),
        (patched(PLAIN, 14, bytes(4)), "0 bytes is not a possible page size"),
        (patched(PLAIN, 30, b"\xff" * 8), "the page header's format needs"),
        (patched(PLAIN, PLAIN.index(b"options") - 4, b"\xff" * 4), "CPUs; the limit is 8,192"),
        (bytes(dat_of([1], version=7)).replace(b"none", b"lzma"), "compressed with 'lzma'"),
        (bytes(dat_of([1], options=[(OFFSET, b"soon\0")])), "'soon' is not a number"),
        (b"PERFILE2" + bytes(100), "perf data convert --to-ctf"),
    ],
    ids=range(8),
)
def test_what_cannot_be_read_is_refused_with_the_cause(data, message, load):
    with pytest.raises(UnwarpError, match=message):
        load(data)
