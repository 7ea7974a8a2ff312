from functools import cache

import pytest

from support.recorder import AARCH64, COMPILERS, compile_library, link


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Build one of the tests' programs, for the machine that a compiler is for."""

    @cache
    def objects(compiler):
        return compile_library(tmp_path_factory.mktemp("recorder"), "-O2", compiler=compiler)

    def built(source, compiler, *flags):
        library = objects(AARCH64 if compiler == AARCH64 else "cc")
        return link(source, library, "-O2", *flags, compiler=compiler)

    return built


@pytest.fixture(scope="session", params=COMPILERS)
def scenes(request, build):
    return build("scenes.c", request.param)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
