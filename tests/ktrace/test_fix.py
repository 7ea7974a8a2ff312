import json

import pytest

import unwarp
from support.command import run
from support.ktrace import T0, Kernel, read, saved
from support.needs import shared, shared_names

NET = Kernel()


def fixed(tmp_path, source):
    """Return the repaired bytes and the edits, having seen that a second repair changes nothing."""
    repair = unwarp.fix(source, output=tmp_path / "fixed")
    again = unwarp.fix(tmp_path / "fixed", output=tmp_path / "again")
    assert repair.ok
    assert not again.edits
    assert (tmp_path / "again").read_bytes() == (tmp_path / "fixed").read_bytes()
    edits = [json.loads(line) for line in repair.log.read_text().splitlines()[1:]]
    return (tmp_path / "fixed").read_bytes(), edits


@pytest.mark.parametrize("order", ["little", "big"])
def test_a_deferred_emul_gets_its_successors_time_and_stays_in_front(tmp_path, order):
    kernel = Kernel("netbsd-v2-64", order)
    fork, parent = kernel.call(2, [], 1000), kernel.ret(2, 721, 2300)
    child = kernel.ret(2, 0, 2000, pid=721)

    data, edits = fixed(
        tmp_path, saved(tmp_path, [fork, kernel.emul(2200, pid=721), parent, child])
    )

    assert data == fork + kernel.emul(2000, pid=721) + child + parent
    (retimed,) = [edit for edit in edits if edit["action"] == "retime"]
    assert (retimed["offset"], retimed["old"], retimed["new"]) == (len(fork), T0 + 2200, T0 + 2000)
    assert not any(edit["guess"] for edit in edits)


def test_a_late_switch_is_sorted_and_keeps_its_time(tmp_path):
    call, other = NET.call(3, [0], 10), NET.call(20, [], 10**9, pid=700)
    out, back = NET.switch(True, 20), NET.switch(False, 2 * 10**9)

    data, _ = fixed(tmp_path, saved(tmp_path, [call, other, out, back]))

    assert data == call + out + other + back


@pytest.mark.parametrize("name", ["netbsd-v1-32", "freebsd-v0-64", "openbsd-64-24"])
def test_a_clock_step_is_shifted_out_and_nothing_is_sorted(tmp_path, name):
    kernel, times = Kernel(name), range(10**10, 10**10 + 100 * 5000, 5000)
    records = [kernel.call(20, [row], at - 10**9 * (row >= 50)) for row, at in enumerate(times)]
    records[0] = kernel.ret(20, 1, times[0])

    data, edits = fixed(tmp_path, saved(tmp_path, records))

    assert data == b"".join(
        [records[0], *(kernel.call(20, [row], times[row]) for row in range(1, 100))]
    )
    assert [(edit["action"], edit["guess"]) for edit in edits] == [("shift", True)]


def test_a_clock_step_just_before_a_deferred_emul_moves_it_too(tmp_path):
    before = [NET.call(20, [], 10**10 + 5000 * row) for row in range(30)]
    child = [NET.emul(2000, pid=721), NET.ret(2, 0, 1000, pid=721)]
    after = [NET.call(20, [], 5000 * row, pid=721) for row in range(1, 30)]

    fixed(tmp_path, saved(tmp_path, before + child + after))

    result = read(tmp_path / "fixed")
    assert result.offsets == read(tmp_path / "ktrace.out").offsets
    assert result.times[30] == result.times[31] > result.times[29]


def test_damage_is_left_out_and_logged(tmp_path):
    records = NET.session(2)

    data, edits = fixed(tmp_path, saved(tmp_path, [*records[:5], bytes(300), *records[5:], b"\1"]))

    assert data == b"".join(records)
    assert sorted(edit["field"] for edit in edits) == ["corrupt", "truncated"]


@pytest.mark.parametrize("name", shared_names("ktrace/*.ktrace"))
def test_real_files_change_only_in_their_deferred_emul(tmp_path, name):
    source, result = shared(name), read(shared(name))

    data, _ = fixed(tmp_path, source)

    original = source.read_bytes()[: len(data)]
    changed = [at for at, (old, new) in enumerate(zip(original, data, strict=True)) if old != new]
    assert read(tmp_path / "fixed").times[1:] == result.times[1:]
    assert bool(changed) == bool(result.excused)
    assert all(32 <= at < 48 for at in changed)


def test_fix_takes_the_layout_and_refuses_text(tmp_path):
    path = saved(tmp_path, NET.session())
    text = saved(tmp_path, run("kdump", "-R", path).stdout.encode(), "text")

    run("fix", path, "-o", tmp_path / "out", "--ktrace-layout", "netbsd,32")

    assert (tmp_path / "out").read_bytes() == path.read_bytes()
    assert "export PATH --to ctf" in run("fix", text, "-o", tmp_path / "no", status=2).stderr


def test_the_log_beside_a_repaired_file_tells_check_of_its_guess(tmp_path):
    times = range(10**10, 10**10 + 100 * 5000, 5000)
    (folder := tmp_path / "in").mkdir()
    for name, step in (("sound", 0), ("stepped", 10**9)):
        saved(folder, [NET.call(20, [], at - step * (n >= 50)) for n, at in enumerate(times)], name)
    unwarp.fix(folder, output=tmp_path / "out")
    unwarp.fix(tmp_path / "out/stepped", output=tmp_path / "alone")

    names = ("out/sound", "out/stepped", "alone")
    said = ["guessed-repair" in run("check", tmp_path / name).stdout for name in names]

    assert said == [False, True, True]
