"""Lays out the files of the archive and of the wheel, from what `cmake --install` writes."""

import platform
import re
import shutil
from pathlib import Path

from .isolate import isolate
from .licences import write_licences
from .tools import BUILD, ENVIRONMENT, ROOT, binutil, run, tool

STAGE = BUILD / "stage"
ARCHIVE = STAGE / "archive"
LICENCES = ARCHIVE / "share/doc/rectifier/licences"


def install(prefix: Path, *options: str) -> None:
    run(tool("cmake"), "--install", BUILD, "--prefix", prefix, "--strip", *options)


def shrink(libraries: list[Path]) -> None:
    run(binutil("strip"), *libraries)
    # ICU's tables would be a sixth of the archive. They serve only XML in archive formats that
    # Rectifier does not read, and libcurl's cookies.
    for tables in libraries:
        if match := re.fullmatch(r"libicudata\.so\.(\d+)", tables.name):
            source = f"const char icudt{match[1]}_dat[64];"
            run(tool("gcc"), "-shared", "-nostdlib", "-s", "-xc", "-", "-o", tables, text=source)
            run(tool("patchelf"), "--remove-rpath", tables)


def forget_environment(library: Path) -> None:
    """OpenSSL and libheif load settings and plug-ins from the folder that they were installed into.
    Once pip has removed that folder from /tmp, any user could make it anew."""
    folder, contents = bytes(ENVIRONMENT.resolve()), library.read_bytes()
    if folder in contents:
        library.write_bytes(contents.replace(folder, b"/dev/null".ljust(len(folder), b"/")))


def stage_archive() -> None:
    install(ARCHIVE)
    libraries = sorted((ARCHIVE / "lib/rectifier").iterdir())
    shrink(libraries)
    for library in libraries:
        forget_environment(library)
    write_licences([library.name for library in libraries], LICENCES)


def stage_wheel() -> None:
    """The modules lie beside both the program and the extension, where each looks for them."""
    site, package = STAGE / "wheel", STAGE / "wheel/rectifier"
    unwanted = shutil.ignore_patterns("native", "CMakeLists.txt", "__pycache__")
    shutil.copytree(ROOT / "python", site, ignore=unwanted)
    install(STAGE / "extension", "--component", "python")
    binaries = [
        ARCHIVE / "bin/rectifier",
        STAGE / "extension/lib/_rectifier.abi3.so",
        *ARCHIVE.glob("lib/librectifier_*.so"),
    ]
    copies = [Path(shutil.copy(binary, package)) for binary in binaries]
    shutil.copytree(ARCHIVE / "lib/rectifier", package / "lib")
    shutil.copytree(LICENCES, package / "licences")
    isolate(package / "lib", copies)

    needs = run(binutil("readelf"), "--version-info", *copies, *(package / "lib").iterdir())
    minor = max(map(int, re.findall(r"GLIBC_2\.(\d+)", needs)))
    (STAGE / "wheel-tag").write_text(f"cp311-abi3-manylinux_2_{minor}_{platform.machine()}")


def stage() -> None:
    shutil.rmtree(STAGE, ignore_errors=True)
    stage_archive()
    stage_wheel()
