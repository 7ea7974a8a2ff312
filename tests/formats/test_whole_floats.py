"""A tool that holds all numbers as floats writes 2 as 2.0, which means the same."""

import re

import pytest

import unwarp
from support.needs import ROOT


@pytest.mark.parametrize("example", ["spans/shop.jsonl", "training/rank0.json"])
def test_a_kind_or_a_process_with_a_point_is_the_same(tmp_path, example):
    def facts(path):
        return [(e.time_ns, e.name, e.get("pid"), e.get("tid")) for e in unwarp.open(path)]

    plain = ROOT / "examples" / example
    text, count = re.subn(r'("(?:kind|pid|tid)": ?\d+)', r"\1.0", plain.read_text())
    (tmp_path / "floats").write_text(text)

    assert count > 10
    assert facts(tmp_path / "floats") == facts(plain)
