"""The manual's commands run as typed, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from support.needs import ROOT, program
from unwarp.checks.lessons import lessons

PAGES = [*sorted((ROOT / "docs").glob("*.md")), ROOT / "README.md", ROOT / "CONTRIBUTING.md"]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
RUNNABLE = [page for page in PAGES if BLOCK.search(page.read_text())]


@pytest.fixture
def as_user(tmp_path):
    """Run a script in a folder with the examples, and with `unwarp` on the path."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "bin").mkdir()
    for name, words in (("unwarp", "-m unwarp"), ("python3", "")):
        (tmp_path / "bin" / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {words} "$@"\n')
        (tmp_path / "bin" / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"}

    def run(*command):
        options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
        done = subprocess.run(command, timeout=300, check=False, **options)
        assert done.returncode == 0, (command[-1], done.stdout[-2000:], done.stderr[-2000:])
        return done.stdout

    return run


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_blocks_of_a_page_run_in_order(as_user, page):
    python = ""
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            python += code
            continue
        if "babeltrace2" in code:
            program("babeltrace2")
        if "examples/firmware" in code:
            program("arm-none-eabi-gcc")
            program("qemu-system-arm")
        failing = re.sub(r"  # exits with 1$", " && exit 9 || test $? = 1", code, flags=re.M)
        as_user("bash", "-eo", "pipefail", "-c", failing)
    as_user(sys.executable, "-c", python)


def test_the_readme_shows_what_its_commands_print(as_user):
    program("babeltrace2")
    transcript = re.search(r"```text\n(\$ .*?)```", PAGES[-2].read_text(), re.DOTALL)[1]
    steps = re.findall(r"^\$ (.*)\n((?:[^$\n].*\n)+)", transcript, re.MULTILINE)

    assert len(steps) == 3
    old_referee = " 2.0." in as_user("babeltrace2", "--version")  # 2.1 aborts on the first trace
    for command, shown in steps if old_referee else steps[1:]:
        assert shown in as_user("bash", "-c", command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_every_finding_is_in_the_reference():
    listed = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/findings.md").read_text(), re.M)

    assert set(lessons()) <= set(listed)


def test_the_shell_completes_commands_flags_and_codes(as_user):
    def complete(*words):
        script = (
            'eval "$(_UNWARP_COMPLETE=bash_source unwarp)"; '
            f"COMP_WORDS=(unwarp {' '.join(words)}); COMP_CWORD={len(words)}; "
            '_unwarp_completion unwarp; echo "${COMPREPLY[@]}"'
        )
        return as_user("bash", "-c", script).split()

    assert complete("ex") == ["explain", "export"]
    assert complete("check", "--str") == ["--strict"]
    assert complete("explain", "lost-") == ["lost-events", "lost-packets"]
