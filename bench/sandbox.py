"""Runs Rectifier in a scratch folder with a cache of its own, and makes small data sets for it."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bench.contestants import PROGRAM

MEGABYTE = 1 << 20
TINY = ("--model", "prelu-tiny", "--size", 16, "--width", 0.25, "--device", "cpu")
# A process's peak memory starts at its parent's, so the parent must be small.
LAUNCHER = """
import os, sys, time
start = time.monotonic()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Ended:
    code: int  # minus the signal, if one ended the program
    out: str
    err: str
    seconds: float
    cpu_seconds: float
    peak_mb: float = 0  # from Sandbox.measure()

    def json(self) -> Any:
        return json.loads(self.out)

    def last_line(self) -> str:
        return self.err.strip().rpartition("\n")[2]


class Process:
    def __init__(
        self, command: Sequence[object], folder: Path, environment: Mapping[str, str]
    ) -> None:
        self.logs = (tempfile.TemporaryFile(), tempfile.TemporaryFile())  # noqa: SIM115
        self.started = time.monotonic()
        self.child = subprocess.Popen(
            [str(word) for word in command],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=self.logs[0],
            stderr=self.logs[1],
        )

    def running(self) -> bool:
        return not os.waitid(os.P_PID, self.child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)

    def signal(self, number: int) -> None:
        os.kill(self.child.pid, number)

    def wait_for(self, folder: Path, pattern: str) -> bool:
        """Until a file matches. False if the program ends first."""
        while not any(folder.glob(pattern)):
            if not self.running():
                return False
            time.sleep(0.0002)
        return True

    def status(self, key: str) -> float:
        """A size in megabytes from /proc, such as VmRSS; 0 once the program has ended."""
        lines = Path(f"/proc/{self.child.pid}/status").read_text().splitlines()
        return sum(int(line.split()[1]) / 1024 for line in lines if line.startswith(key + ":"))

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def wait(self) -> Ended:
        _, status, usage = os.wait4(self.child.pid, 0)
        seconds = time.monotonic() - self.started
        self.child.returncode = os.waitstatus_to_exitcode(status)
        texts = []
        for log in self.logs:
            with log:
                log.seek(0)
                texts.append(log.read().decode(errors="replace"))
        cpu = usage.ru_utime + usage.ru_stime
        return Ended(self.child.returncode, texts[0], texts[1], seconds, cpu)


@dataclass
class Sandbox:
    folder: Path
    program: Path = PROGRAM
    environment: dict[str, str] = field(default_factory=dict)

    def __truediv__(self, name: str) -> Path:
        return self.folder / name

    def inside(self, name: str) -> "Sandbox":
        (self / name).mkdir(parents=True, exist_ok=True)
        return Sandbox(self / name, self.program, dict(self.environment))

    def start(self, *words: object, through: Sequence[object] = ()) -> Process:
        """`through` is a command that runs the program, such as prlimit with its options."""
        own = {"RECTIFIER_CACHE": str(self / "cache"), "HF_HUB_OFFLINE": "1"}
        command = [*through, self.program, *words]
        return Process(command, self.folder, os.environ | own | self.environment)

    def run(self, *words: object, through: Sequence[object] = ()) -> Ended:
        return self.start(*words, through=through).wait()

    def succeed(self, *words: object, through: Sequence[object] = ()) -> Ended:
        ended = self.run(*words, through=through)
        assert ended.code == 0, f"{words} gave {ended.code}: {ended.err}"
        return ended

    def measure(self, *words: object, through: Sequence[object] = ()) -> Ended:
        ended = self.run(*words, through=(sys.executable, "-IS", "-c", LAUNCHER, *through))
        seconds, cpu, kilobytes = map(float, ended.last_line().split())
        err = ended.err.strip().rpartition("\n")[0]
        return replace(ended, err=err, seconds=seconds, cpu_seconds=cpu, peak_mb=kilobytes / 1024)

    def write(self, name: str, contents: bytes | str) -> Path:
        path = self / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def classes(self, name: str, counts: Mapping[str, int], side: int = 16) -> None:
        """Class folders of pictures whose brightness tells the class."""
        for label, (folder, count) in enumerate(counts.items()):
            for number in range(count):
                path = f"{name}/{folder}/{number}.ppm"
                self.write(path, picture(path, side, side, 192 * label // len(counts)))


def picture(seed: object, height: int = 16, width: int = 16, darkest: int = 0) -> bytes:
    """A PPM file of noise."""
    levels = bytes(darkest + level // 4 for level in range(256))
    pixels = random.Random(str(seed)).randbytes(height * width * 3).translate(levels)
    return b"P6 %d %d 255\n" % (width, height) + pixels
