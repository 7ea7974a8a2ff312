from pathlib import Path

import pytest

import unwarp
from support.command import dumped
from support.network import simulate_hosts
from unwarp.clock import saved_links

LOOP = {("a", "b"): 20_000, ("b", "a"): 20_000, ("a", "c"): 20_000, ("c", "a"): 20_000}
LOOP |= {("b", "c"): 90_000}


def test_every_link_is_saved_and_maps_as_it_did(tmp_path):
    hosts = simulate_hosts(tmp_path, LOOP, messages=50)
    result = unwarp.merge(*hosts, match="tcp", output=tmp_path / "out")

    saved = saved_links.load(tmp_path / "out")

    links = {frozenset(link[:2]): link for link in saved}
    assert links.keys() == set(map(frozenset, ("ab", "ac", "bc")))
    times = [event["time_ns"] for event in dumped(hosts[1])]
    got, wanted = links[frozenset("ab")].clock_map.apply(times), result.maps["b"].apply(times)
    assert [column.tolist() for column in got] == [column.tolist() for column in wanted]
    assert len(saved_links.load(tmp_path / "out", {"b", "c"})) == 1
    assert unwarp.merge(*hosts, match="tcp", output=tmp_path / "out", force=True).ok


def test_links_of_version_1_still_open():
    (link,) = saved_links.load(Path(__file__).with_name("links-version-1"))

    placed = link.clock_map.apply([7 * 10**9 + link.before_ns])

    assert link[:2] == ("b", "a")  # b is 5 s ahead, and was read to within 100 ns
    assert abs(placed.time_ns[0] + link.after_ns - 2 * 10**9) < 100


@pytest.mark.parametrize("text", ['{"format": "unwarp-links", "version": 2}', '{"format": "unw'])
def test_a_later_or_damaged_file_is_refused_by_name(tmp_path, text):
    (tmp_path / "unwarp").mkdir()
    (tmp_path / "unwarp/links.jsonl").write_text(text)

    with pytest.raises(unwarp.UnwarpError, match=r"links\.jsonl"):
        saved_links.load(tmp_path)
