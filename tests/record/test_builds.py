"""Other projects get the C libraries through CMake and pkg-config, from outside the checkout."""

import os
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest

import unwarp
from support.needs import ROOT, program
from support.recorder import COMPILERS, PROGRAMS, play, runnable

BARE_METAL = [
    "-DCMAKE_SYSTEM_NAME=Generic",
    "-DCMAKE_C_COMPILER=arm-none-eabi-gcc",
    "-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY",
]


def cmake(source, build, *options):
    play(program("cmake"), "-S", source, "-B", build, *options)
    play("cmake", "--build", build)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that was moved, and whose sources and build are gone."""
    folder = tmp_path_factory.mktemp("installation")
    for name in ("cmake", "src/unwarp/record", "src/unwarp/live"):
        shutil.copytree(ROOT / name, folder / "checkout" / name)
    for name in ("CMakeLists.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, folder / "checkout")
    cmake(folder / "checkout", folder / "checkout/build", "-DCMAKE_BUILD_TYPE=Debug")
    play("cmake", "--install", folder / "checkout/build", "--prefix", folder / "first")
    shutil.rmtree(folder / "checkout")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture
def project(tmp_path):
    shutil.copytree(PROGRAMS / "consumer", tmp_path / "project")
    shutil.copytree(ROOT / "examples/firmware", tmp_path / "project/firmware")
    return tmp_path / "project"


@pytest.fixture(params=["find_package", "FetchContent"])
def finding(request):
    if request.param == "FetchContent":
        return f"-DCHECKOUT={ROOT}"
    return f"-DCMAKE_PREFIX_PATH={request.getfixturevalue('prefix')}"


def pkg_config(prefix, *arguments):
    (folder,) = prefix.rglob("pkgconfig")
    command, path = [program("pkg-config"), *arguments], {"PKG_CONFIG_PATH": str(folder)}
    return shlex.split(subprocess.check_output(command, env=os.environ | path, text=True))


def assert_driver_works(built, out):
    play(built, out)
    (event,) = unwarp.open(out)
    assert 8_490_000 < event.fields["earliest_ns"] <= 8_500_000
    assert 8_500_000 <= event.fields["latest_ns"] < 8_510_000


def assert_firmware_works(folder):
    program("qemu-system-arm")
    subprocess.run([sys.executable, "host.py"], cwd=folder, check=True, timeout=120)
    replies = [each.fields for each in unwarp.open(folder / "uart.bin") if each.name == "reply"]
    assert replies == [{"id": n, "sum": n * (n + 1) * (2 * n + 1) // 6} for n in range(1, 201)]


def test_cmake_builds_a_driver(project, finding, out):
    cmake(project, project / "build", finding)

    assert_driver_works(project / "build/program", out)
    play("cmake", "--install", project / "build", "--prefix", project / "installed")
    assert not (project / "installed").exists()  # nothing of ours joins the user's installation


def test_cmake_builds_a_firmware(project, finding):
    program("arm-none-eabi-gcc")

    cmake(project, project / "build", finding, *BARE_METAL)

    assert_firmware_works(project / "firmware")


def test_pkg_config_builds_a_driver(project, prefix, out):
    flags = pkg_config(prefix, "--cflags", "--libs", "unwarp-record", "unwarp-live")

    play("cc", project / "driver.c", project / "main.c", *flags, "-o", project / "program")

    assert_driver_works(project / "program", out)
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert pkg_config(prefix, "--modversion", "unwarp-record") == [version]


def test_pkg_config_builds_a_firmware(project, prefix):
    folder, flags = project / "firmware", pkg_config(prefix, "--cflags", "--libs", "unwarp-tiny")
    flags += ["-mcpu=cortex-m3", "-mthumb", "-ffreestanding", "-nostdlib", f"-T{folder}/board.ld"]

    play(program("arm-none-eabi-gcc"), *folder.glob("*.c"), *flags, "-o", folder / "firmware.elf")

    assert_firmware_works(folder)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_sources_names_all_that_a_driver_needs(project, out, compiler):
    both = unwarp.sources(), unwarp.sources("live")
    files = dict.fromkeys(file for each in both for file in each.files)
    flags = [*(f"-I{each.include}" for each in both), "-pthread", "-o", project / "program"]

    play(program(compiler), project / "driver.c", project / "main.c", *files, *flags)

    assert_driver_works(runnable(project / "program", compiler), out)
