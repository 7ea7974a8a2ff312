"""Metadata that we write again must mean what the original did, to us and to babeltrace2."""

import subprocess

import pytest

from support.needs import program, shared, shared_names
from unwarp.errors import UnwarpError
from unwarp.formats.ctf.metadata.encode import metadata_bytes
from unwarp.formats.ctf.metadata.load import load_metadata, parse_metadata
from unwarp.schema import Scope

UNREADABLE = ("fail", "funky", "ctf2-7.0")
VALID = [n for n in shared_names("**/metadata") if not any(word in n for word in UNREADABLE)]
LONG = ("tc-memory", "tc-many-threads", "tc-ros2")
#: What CTF 1.8 has no words for, in the traces that use it.
ONLY_CTF_2 = {
    "tc-ctf2-vl-ints": "variable-length integer",
}


def meaning(metadata):
    """Return all that decoding and display depend on, in a form that compares."""
    clocks = [(c.frequency, c.whole_offset, c.identity, c.absolute) for c in metadata.clocks]
    events = [
        (c.name, c.id, c.attributes.get("loglevel"), [c.scope(scope) for scope in Scope])
        for c in metadata.event_classes
    ]
    return clocks, events, dict(metadata.environment), metadata.uuid


def printed(folder):
    """Return all that babeltrace2 prints of a trace, with log levels and the environment."""
    command = [program("babeltrace2"), "--clock-seconds", "-f", "all", "-f", "loglevel", folder]
    done = subprocess.run(command, capture_output=True, timeout=120, check=False)
    return done.returncode, done.stdout.replace(bytes(folder), b"")


def with_metadata(source, data, folder):
    """Return a trace that has another's streams."""
    folder.mkdir()
    for path in source.iterdir():
        if path.name != "metadata":
            (folder / path.name).symlink_to(path)
    (folder / "metadata").write_bytes(data)
    return folder


@pytest.mark.parametrize("name", VALID)
def test_metadata_means_the_same_after_a_rewrite_in_its_own_version(name):
    original = load_metadata(shared(name))

    again = parse_metadata(metadata_bytes(original, original.version))

    assert meaning(again) == meaning(original)
    assert not again.warnings
    assert not again.dialect


@pytest.mark.parametrize("name", [name for name in VALID if "ctf2" not in name])
def test_babeltrace_prints_the_same_after_tsdl_goes_to_ctf_2_and_back(name, tmp_path):
    source = shared(name).parent
    original = load_metadata(source / "metadata")
    as_ctf2 = parse_metadata(metadata_bytes(original, 2))

    rewritten = with_metadata(source, metadata_bytes(as_ctf2, 1), tmp_path / "new")
    as_tsdl = load_metadata(rewritten / "metadata")

    assert meaning(as_ctf2) == meaning(original)
    if original.dialect == as_tsdl.dialect and source.name not in LONG:
        kept = with_metadata(source, (source / "metadata").read_bytes(), tmp_path / "old")
        status, text = printed(kept)
        if status == 0:  # each version refuses some of the originals
            assert printed(rewritten) == (0, text)


@pytest.mark.parametrize("name", [n for n in VALID if "ctf2" in n] or VALID)
def test_babeltrace_reads_ctf_2_streams_with_our_tsdl(name, tmp_path):
    source = shared(name).parent
    original = load_metadata(source / "metadata")
    if source.name in ONLY_CTF_2:
        with pytest.raises(
            UnwarpError, match=f"field .*cannot express .*{ONLY_CTF_2[source.name]}"
        ):
            metadata_bytes(original, 1)
        return

    status, _ = printed(with_metadata(source, metadata_bytes(original, 1), tmp_path / "new"))

    assert status == 0
