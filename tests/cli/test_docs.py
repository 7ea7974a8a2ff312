"""The manual's commands run as typed and print what it shows, and its links lead somewhere.

CONTRIBUTING.md gives the rules for the blocks of a page.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from itertools import takewhile

import click
import pytest

from support.needs import ROOT, program
from unwarp.checks.lessons import lessons
from unwarp.cli.main import COMMANDS, unwarp

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
STEP = re.compile(r"^\$ ((?:.*[\\|]\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
RUN = ("console", "sh", "python")
#: A command with the first word needs the programs.
NEEDS = {
    "babeltrace2": ["babeltrace2"],
    "mergecap": ["mergecap"],
    "examples/firmware": ["arm-none-eabi-gcc", "qemu-system-arm"],
}


def blocks(page, *languages):
    return [block for block in BLOCK.findall(page.read_text()) if block[0] in languages]


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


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
        options = {"cwd": tmp_path, "env": environment, "stdout": subprocess.PIPE, "text": True}
        done = subprocess.run(
            command, stderr=subprocess.STDOUT, timeout=300, check=False, **options
        )
        assert done.returncode == 0, (command[-1], done.stdout[-3000:])
        return done.stdout

    return run


def shows(shown, printed):
    """A line of three dots stands for any lines, and three dots within a line for any text."""
    lines = (
        r"(?:.*\n)*?" if line.strip() == "..." else re.escape(line).replace(r"\.\.\.", ".*") + "\n"
        for line in shown.rstrip("\n").split("\n")
    )
    return re.fullmatch("".join(lines), printed) is not None


def test_only_what_was_printed_can_be_shown():
    printed = "one\ntwo 2.5\n\nthree\n"

    assert all(shows(shown, printed) for shown in (printed, "...\ntwo ...\n...", "one\n  ...\n"))
    assert not any(shows(shown, printed) for shown in ("one", "one\nthree", "...\ntwo 2x5\n..."))


@each_of([page for page in PAGES if blocks(page, *RUN)])
def test_the_blocks_of_a_page_run_in_order_and_print_what_they_show(as_user, page):
    for language, code in blocks(page, "console", "sh"):
        steps = STEP.findall(code) if language == "console" else [(code, "")]
        assert language == "sh" or code.startswith("$ ")
        for command, shown in steps:
            for name in (name for word in NEEDS if word in command for name in NEEDS[word]):
                program(name)
            if "# version 2.0" in command and " 2.0." not in as_user("babeltrace2", "--version"):
                continue
            script = re.sub(r" +# exits with (\d).*", r" && exit 9 || test $? = \1", command)
            printed = as_user("bash", "-eo", "pipefail", "-c", script)
            assert not shown.strip() or shows(shown, printed), f"$ {command}\n{printed[:3000]}"
    as_user(sys.executable, "-c", "".join(code for _, code in blocks(page, "python")))


def command_lines(script):
    """Return the words after each `unwarp` that starts a command."""
    found = re.findall(r"(?:^|\| ) *unwarp (.*)", script.replace("\\\n", ""), re.MULTILINE)
    return [
        list(takewhile(lambda word: word[0] not in "|>;", shlex.split(line, comments=True)))
        for line in found
    ]


def parse(name, *words):
    command = unwarp.get_command(None, name)
    assert command, f"unwarp has no command {name}"
    command.make_context(name, list(words), **unwarp.context_settings).close()


@each_of(PAGES)
def test_a_command_that_is_not_run_says_what_it_needs_and_parses(page):
    for language, code in BLOCK.findall(page.read_text()):
        for words in command_lines(code) * (language not in RUN):
            assert re.search(r"^lttng |# needs ", code, re.MULTILINE), f"nothing runs {words}"
            parse(*words)


@each_of(PAGES)
def test_a_command_in_a_sentence_or_a_table_has_the_flags_that_it_is_given(page):
    start = rf"unwarp (?![A-Z])|(?=(?:{'|'.join(COMMANDS)}) -)"
    for line in re.findall(rf"`(?:{start})([^`]+)`", BLOCK.sub("", page.read_text())):
        with suppress(click.BadParameter, click.BadOptionUsage):  # a part of one, or a placeholder
            parse(*shlex.split(line))


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_in_help_parse(name):
    examples = command_lines(unwarp.get_command(None, name).help.partition("Example")[2])

    assert examples or name == "sources"  # its example is a compiler's command, in docs/record.md
    for words in examples:
        parse(*words)


@each_of(PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@each_of(PAGES)
def test_the_files_of_the_checkout_that_a_page_names_exist(page):
    pattern = r"(?:`|python )((?:src|bench|tests|scripts|fuzz|examples)/[\w./-]*)"

    assert [
        name for name in re.findall(pattern, page.read_text()) if not (ROOT / name).exists()
    ] == []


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
