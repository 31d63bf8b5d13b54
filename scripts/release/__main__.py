import argparse
import platform
import sys
from pathlib import Path

from .pack import pack
from .stage import ARCHIVE, stage
from .tools import ROOT, run

MOST_MIB = 60


def write_archive() -> None:
    version = run(ARCHIVE / "bin/rectifier", "--version").split()[1]
    archive = ROOT / "dist" / f"rectifier-{version}-linux-{platform.machine()}.tar.xz"
    pack(ARCHIVE, archive)
    if (size := archive.stat().st_size / 2**20) >= MOST_MIB:
        sys.exit(f"error: {archive} has {size:.1f} MiB, which is past the limit of {MOST_MIB}.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.release")
    steps = parser.add_subparsers(dest="step", required=True)
    steps.add_parser("stage", help="lay out the archive and the wheel in build/stage")
    steps.add_parser("archive", help="pack the staged archive into dist")
    packing = steps.add_parser("pack", help="pack any folder")
    packing.add_argument("folder", type=Path)
    packing.add_argument("archive", type=Path)
    options = parser.parse_args()
    if options.step == "stage":
        stage()
    elif options.step == "archive":
        write_archive()
    else:
        pack(options.folder, options.archive)


main()
