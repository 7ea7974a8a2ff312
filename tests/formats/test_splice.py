import numpy as np
import pytest

from unwarp.formats.splice import Edits, replacing, splice


def edits_of(spans):
    """Return (offset, size, new bytes) as edits, a few at a time."""
    for first in range(0, len(spans), 700):
        offsets, sizes, texts = zip(*spans[first : first + 700], strict=True)
        lengths, data = np.array([len(t) for t in texts]), np.frombuffer(b"".join(texts), np.uint8)
        yield Edits(np.array(offsets), np.array(sizes), data, np.cumsum(lengths) - lengths, lengths)


@pytest.mark.parametrize("same_size", [True, False])
def test_a_copy_equals_the_same_edits_made_one_by_one(tmp_path, same_size):
    random = np.random.default_rng(1)
    old = random.bytes(3_500_000)
    edges = np.unique(random.integers(0, len(old), 4000))[:3900].reshape(-1, 2).tolist()
    spans = [(a, b - a, random.bytes(b - a if same_size else a % 9)) for a, b in edges]
    expected = bytearray(old)
    for offset, size, text in reversed(spans):
        expected[offset : offset + size] = text
    (tmp_path / "old").write_bytes(old)

    splice(tmp_path / "old", tmp_path / "new", [edits_of(spans[::2]), edits_of(spans[1::2])])

    assert (tmp_path / "new").read_bytes() == expected


def test_an_empty_span_at_the_end_adds_to_the_file(tmp_path):
    (tmp_path / "old").write_bytes(b"[1,2")

    splice(tmp_path / "old", tmp_path / "new", [[replacing(1, 2, b"10"), replacing(4, 4, b"]")]])

    assert (tmp_path / "new").read_bytes() == b"[10,2]"
