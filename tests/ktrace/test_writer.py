import numpy as np
import pytest

from support.ktrace import HEADERS, Kernel, saved
from unwarp import UnwarpError
from unwarp.formats.ktrace.trace import open_trace
from unwarp.formats.ktrace.write import write_ktrace
from unwarp.model import Request


def rewritten(tmp_path, records, change):
    (stream,) = open_trace(saved(tmp_path, records)).streams
    batches = stream.batches(Request(fields=False, window_bytes=1 << 23))
    write_ktrace(stream, map(change, batches), tmp_path / "out")
    return (tmp_path / "out").read_bytes()


def shifted(ns):
    def change(batch):
        batch.events["time_ns"] += ns
        return batch

    return change


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("name", HEADERS)
def test_only_the_times_change_and_damage_is_left_out(tmp_path, name, order):
    kernel = Kernel(name, order)

    def records(at):
        return [
            kernel.call(5, [1], at),
            kernel.namei(b"/a", at + 1000),
            kernel.ret(5, 3, at + 2000),
        ]

    damaged = [*records(0), b"\xee" * 70, *records(9000), b"\1"]

    assert rewritten(tmp_path, damaged, shifted(1_500_000_000)) == b"".join(
        records(1_500_000_000) + records(1_500_009_000)
    )


def test_records_of_any_size_are_written_in_the_order_given(tmp_path):
    kernel, chance = Kernel(), np.random.default_rng(1)
    sizes = [2_000_000, *chance.integers(0, 20_000, 200)]
    records = kernel.session() + [kernel.io(1, 1, b"x" * size, 10**9) for size in sizes]
    order = chance.permutation(len(records))

    written = rewritten(tmp_path, records, lambda batch: batch.take(order))

    assert written == b"".join(records[row] for row in order)


def test_a_time_that_the_header_cannot_hold_is_refused(tmp_path):
    with pytest.raises(UnwarpError, match="does not fit its header"):
        rewritten(tmp_path, Kernel().session(), shifted(10**18))
