import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.ktrace import HEADERS, Kernel, offsets_of, read, saved

KERNEL = Kernel()
RECORDS = KERNEL.session(3)
OFFSETS = offsets_of(RECORDS)


@pytest.mark.parametrize("left", [1, 14, 43, 44, 50])
def test_a_cut_tail_keeps_every_whole_record(tmp_path, left):
    result = read(saved(tmp_path, [*RECORDS[:4], RECORDS[4][:left]]))

    assert result.offsets == OFFSETS[:4]
    assert result.places == [("truncated", "fault", OFFSETS[4])]


def test_a_tail_of_zeros_is_not_a_run_of_records(tmp_path):
    result = read(saved(tmp_path, [*RECORDS, bytes(5000)]))

    assert result.offsets == OFFSETS[:-1]
    assert result.places == [("corrupt", "fault", OFFSETS[-1])]
    assert "zeros" in result.findings[0].places[0].detail


@pytest.mark.parametrize("length", [-1, 2**31 - 1, 2**20, 300, 4, len(RECORDS[4]) + 20])
def test_a_wrong_length_costs_one_record(tmp_path, length):
    wrong = KERNEL.pack("i", length) + RECORDS[3][4:]

    result = read(saved(tmp_path, [*RECORDS[:3], wrong, *RECORDS[4:]]))

    assert result.offsets == OFFSETS[:3] + OFFSETS[4:-1]
    assert result.places == [("corrupt", "fault", OFFSETS[3])]


def test_one_record_between_two_holes_is_kept(tmp_path):
    result = read(
        saved(tmp_path, [*RECORDS[:3], b"\xee" * 99, RECORDS[3], bytes(77), *RECORDS[4:]])
    )

    assert len(result.offsets) == len(RECORDS)
    assert result.findings[0].count == 2


def test_a_trace_appended_to_a_cut_one_is_read(tmp_path):
    result = read(saved(tmp_path, [*RECORDS[:4], RECORDS[4][:50], *RECORDS[5:]]))

    assert len(result.offsets) == len(RECORDS) - 1
    assert result.places == [("corrupt", "fault", OFFSETS[4])]


@pytest.mark.parametrize("keep", [-100, None])
def test_records_inside_io_data_are_not_taken_for_the_files_own(tmp_path, keep):
    carrier = KERNEL.io(3, 0, b"".join(RECORDS), 10**10)

    result = read(saved(tmp_path, [*RECORDS, carrier[:keep], b"\xee" * 60]))

    assert result.offsets == OFFSETS[: None if keep is None else -1]


def test_records_are_found_after_more_damage_than_the_detector_reads(tmp_path):
    result = read(saved(tmp_path, [bytes(200_000), *RECORDS]))

    assert result.offsets == [200_000 + offset for offset in OFFSETS[:-1]]


def test_freebsds_drop_flag_is_a_loss(tmp_path):
    kernel = Kernel("freebsd-v1-64")
    records = [*kernel.session(), kernel.call(20, [], 10**8, drop=True)]

    result = read(saved(tmp_path, records))

    assert result.places == [("lost-events", "loss", offsets_of(records)[-2])]
    assert (len(result.offsets), result.findings[0].lost) == (8, 1)


@settings(max_examples=80)
@given(
    name=st.sampled_from(sorted(HEADERS)),
    order=st.sampled_from(["little", "big"]),
    seed=st.integers(0, 2**32),
    zeros=st.booleans(),
    window_bytes=st.sampled_from([1, 300, 1 << 20]),
)
def test_a_hole_loses_only_what_it_touches(tmp_path, name, order, seed, zeros, window_bytes):
    chance, records = random.Random(seed), Kernel(name, order).session(8)
    whole, offsets = read(saved(tmp_path, records)), offsets_of(records)
    data, size = bytearray(b"".join(records)), chance.randrange(100, 600)
    begin = chance.randrange(len(data) - size)
    data[begin : begin + size] = bytes(size) if zeros else chance.randbytes(size)

    result = read(saved(tmp_path, bytes(data)), window_bytes=window_bytes)

    kept = set(zip(result.offsets, result.times, strict=True))
    true = list(zip(whole.offsets, whole.times, strict=True))
    spans = zip(true, offsets, offsets[1:], strict=False)
    assert {it for it, first, end in spans if end <= begin or first >= begin + size} <= kept
    assert kept <= set(true)
    assert {finding.code for finding in result.findings} <= {"corrupt", "truncated"}
    assert result.findings
