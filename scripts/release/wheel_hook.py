"""Hatchling runs this for pip and for `make wheel`. Make installs what the build needs."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Stage(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if shutil.which("make") is None:
            sys.exit("error: Building Rectifier needs make; install it.")
        subprocess.run(["make", "--no-print-directory", "stage"], cwd=self.root, check=True)
        stage = Path(self.root, "build/stage")
        build_data["force_include"] = {str(path): path.name for path in stage.glob("wheel/*")}
        build_data["tag"] = (stage / "wheel-tag").read_text()
        build_data["pure_python"] = False
