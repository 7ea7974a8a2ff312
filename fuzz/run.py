"""Fuzz one target with atheris: `python fuzz/run.py TARGET [LIBFUZZER FLAG | INPUT]...`.

`make fuzz` runs every target against the sanitized library. Inputs that reach new code are
kept in build/fuzz/TARGET/, and one that fails is saved beside that folder.
"""

import hashlib
import sys
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parents[1]
LIMITS = ("-timeout=10", "-rss_limit_mb=2048", "-max_len=16384", "-print_funcs=0")


def prepare_corpus(name, target):
    """Write a target's seeds and words, and return the arguments that name them."""
    corpus = ROOT / "build" / "fuzz" / name
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in target.seeds():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    arguments = [f"-artifact_prefix={corpus}-", str(corpus)]
    if words := getattr(target, "WORDS", ()):
        lines = ('"' + "".join(f"\\x{byte:02x}" for byte in word) + '"\n' for word in words)
        corpus.with_suffix(".dict").write_text("".join(lines))
        arguments.append(f"-dict={corpus}.dict")
    return arguments


def main(name, *flags):
    sys.path += [str(ROOT / "tests"), str(ROOT / "bench")]
    scratch = ROOT / "build" / "fuzz" / f"{name}-scratch"
    scratch.mkdir(parents=True, exist_ok=True)
    with atheris.instrument_imports(include=["unwarp"]):
        import harness

        target = harness.load_target(name)
        for seed in target.seeds():  # so that what unwarp imports lazily is instrumented too
            harness.attempt(target, seed, scratch)
    replaying = any(not flag.startswith("-") for flag in flags)
    corpus = [] if replaying else prepare_corpus(name, target)
    atheris.Setup(
        [sys.argv[0], *LIMITS, *corpus, *flags], lambda data: harness.attempt(target, data, scratch)
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
