"""What is kept of a window's matches, for later readings."""

import pyarrow as pa
import pytest

from unwarp.formats.log.dialects import Dialect
from unwarp.formats.log.matches import Matches

DIALECT = Dialect("test", r"(?P<time>\d+)(?P<mark>!)?")


def spans(matches, *lines):
    groups = matches.of(b"\n".join(lines), pa.array(lines), DIALECT)
    return {name: (at.tolist(), sizes.tolist()) for name, (at, sizes) in groups.items()}


@pytest.mark.parametrize("indent", [0, 127, 128, 32_767, 32_768])
def test_a_second_reading_has_the_same_spans_however_far_out_they_lie(indent):
    matches = Matches()

    for _ in range(2):
        found = spans(matches, b" " * indent + b"5", b"none")

        assert found["time"] == ([indent, 0], [1, -1])
        assert found["mark"][1] == [-1, -1]


def test_other_bytes_of_the_same_length_are_matched_afresh():
    matches = Matches()

    assert spans(matches, b"12 ")["time"] == ([0], [2])
    assert spans(matches, b"  3")["time"] == ([2], [1])
