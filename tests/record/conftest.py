import pytest

from support.recorder import compile_library, link


@pytest.fixture(scope="session")
def objects(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("recorder"), "-O2")


@pytest.fixture(scope="session")
def scenes(objects):
    return link("scenes.c", objects, "-O2")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
