"""Keys that one side logs as text."""

import pytest

import unwarp

COUNT = 40


def ordered(tmp_path, first, second):
    """Each request takes 2 us, so a wrong pair shows in the latency."""
    with unwarp.Recorder(tmp_path / "t") as recorder:
        start = recorder.now_ns()
        for name, spell, delay in (("submit", first, 0), ("start", second, 2000)):
            event = recorder.event(name, id="u32" if spell is int else "str")
            for n in range(COUNT):
                event.at(start + n * 10**6 + delay, id=spell(n))
    (link,) = unwarp.order(tmp_path / "t", rule="submit < start by id").links
    return link


@pytest.mark.parametrize("first", [int, str])
@pytest.mark.parametrize("form", ["{}", "{:04}", "{}.0", "{:04x}", "{:X}", "{:#x}"])
def test_a_key_as_text_has_one_base(tmp_path, first, form):
    link = ordered(tmp_path, first, form.format)

    assert link.latencies_ns.tolist() == [2000] * COUNT


def test_text_that_looks_hexadecimal_is_compared_with_text_as_it_is(tmp_path):
    def spell(n):
        return "aA"[n % 2] + str(n // 2)

    assert ordered(tmp_path, spell, spell).pairs == COUNT


def test_a_stray_letter_leaves_the_base_open(tmp_path):
    with pytest.raises(unwarp.UnwarpError, match='decimal or hexadecimal: "1e"'):
        ordered(tmp_path, int, lambda n: "1e" if n == 18 else str(n))


def marked(tmp_path, form):
    with unwarp.Recorder(tmp_path / "t") as recorder:
        start = recorder.now_ns()
        submit, mark = recorder.event("submit", op="u32"), recorder.event("mark", text="str")
        for n in range(COUNT):
            submit.at(start + n * 10**6, op=n)
            mark.at(start + n * 10**6 + 1000, text=f"stop={n} no_op={n}")
            mark.at(start + n * 10**6 + 2000, text=form.format(n))
    return unwarp.order(tmp_path / "t", rule="submit < mark by op", worst=1).links[0]


@pytest.mark.parametrize("form", ["sync op={}", "B|7|op={:#x}|x", 'op="{}" a=1', "done (op={})."])
def test_a_key_may_stand_in_a_message(tmp_path, form):
    assert marked(tmp_path, form).latencies_ns.tolist() == [2000] * COUNT


def test_a_key_that_no_message_has_is_named(tmp_path):
    with pytest.raises(unwarp.UnwarpError, match='"mark" has no field "op"'):
        marked(tmp_path, "sync {}")
