"""Build C programs on the recorder as a user does, and read recordings back."""

import subprocess
from pathlib import Path

import unwarp
from support.needs import ROOT, program

PROGRAMS = ROOT / "tests" / "record"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]
AARCH64 = "aarch64-linux-gnu-gcc"
#: C tests run with each of these compilers. See `runnable`.
COMPILERS = ["cc", AARCH64]


def runnable(built, compiler):
    """Return what starts a program: for aarch64, a script that becomes qemu-user."""
    if compiler != AARCH64:
        return built
    script = built.with_suffix(".sh")
    emulator = f"{program('qemu-aarch64')} -cpu cortex-a72 -L /usr/aarch64-linux-gnu"
    script.write_text(f'#!/bin/sh\nexec {emulator} "{built}" "$@"\n')
    script.chmod(0o755)
    return script


def compile_library(folder, *flags, compiler="cc"):
    """Return the recorder's object files, compiled with nothing but its own folder."""
    command = [program(compiler), "-std=c11", "-pthread", *STRICT, *flags, "-c"]
    subprocess.run([*command, *unwarp.sources().files], cwd=folder, check=True)
    return sorted(Path(folder).glob("*.o"))


def link(source, objects, *flags, compiler="cc"):
    """Return the program built from one of the tests' C files."""
    output = objects[0].with_name(f"{Path(source).stem}-{compiler}")
    command = [program(compiler), "-pthread", *STRICT, f"-I{unwarp.sources().include}", *flags]
    subprocess.run([*command, PROGRAMS / source, "-x", "none", *objects, "-o", output], check=True)
    return runnable(output, compiler)


def play(*command, status=0):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)
    assert done.returncode == status, done.stderr[-5000:]
    return done


def codes(trace):
    """Return the codes of what `check` finds."""
    return {finding.code for finding in unwarp.check(trace).findings}
