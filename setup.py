"""Build the C core as a plain shared library, so that no Python headers are needed."""

from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

SOURCE = Path("src/unwarp")
FIRMWARE_ONLY = {SOURCE / "record/tiny/unwarp_tiny.c"}


class BuildLibrary(build_ext):
    """Name the library without an interpreter tag: ctypes loads it, `import` does not."""

    def get_ext_filename(self, fullname: str) -> str:
        return str(Path(*fullname.split(".")).with_suffix(".so"))


class BuildWheel(bdist_wheel):
    """Tag the wheel for its platform only: it serves every supported Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    cmdclass={"bdist_wheel": BuildWheel, "build_ext": BuildLibrary},
    ext_modules=[
        Extension(
            "unwarp.native.libunwarp",
            sources=sorted(map(str, set(SOURCE.rglob("*.c")) - FIRMWARE_ONLY)),
            depends=sorted(map(str, SOURCE.rglob("*.h"))),
            include_dirs=[str(SOURCE)],
            extra_compile_args=["-std=c11", "-O2", "-g0", "-pthread"],
            extra_link_args=["-pthread"],
            libraries=["m"],
        )
    ],
)
