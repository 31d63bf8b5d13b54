"""Full disks, folders that cannot be written to, files that vanish, and jobs that meet."""

import os
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable
from pathlib import Path

from bench.sandbox import TINY, Ended, Process, Sandbox
from bench.seeds import tar_of

TRAIN = ("train", "data", *TINY, "--epochs", 3, "--batch", 16, "--threads", 1, "--quiet")
# Root may write anywhere, unless it gives that up.
UNPRIVILEGED = ("setpriv", "--bounding-set=-dac_override") if os.geteuid() == 0 else ()


class UnavailableError(Exception):
    """This system does not allow the fault to be made."""


def prepare(box: Sandbox, count: int = 20) -> bytes:
    """data/, and the unbroken run whole/. Returns its last model."""
    box.classes("data", dict.fromkeys("abc", count))
    box.succeed(*TRAIN, "--out", "whole")
    return last_model(box / "whole")


def last_model(run: Path) -> bytes:
    return (run / "last.safetensors").read_bytes()


def expect_failure(ended: Ended, *words: str) -> None:
    line = ended.last_line()
    assert ended.code in {1, 2} and line.startswith("error: "), ended
    assert any(word in line for word in words), ended


def require(*command: str) -> None:
    if command and (not shutil.which(command[0]) or subprocess.run([*command, "true"]).returncode):
        raise UnavailableError(f"{command[0]} cannot be used")


def small_disk(kilobytes: int) -> tuple[str, ...]:
    """Runs a command that alone sees disk/ with that much room, and copies that to kept/."""
    require("unshare", "--map-root-user", "--mount")
    script = (
        f"mkdir -p disk && mount -t tmpfs -o size={kilobytes}k tmpfs disk || exit 99; "
        '"$@"; code=$?; rm -rf kept; cp -a disk kept; exit $code'
    )
    return ("unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh")


def writers(folder: str) -> list[list[str]]:
    lines = (
        f"predict whole data --csv {folder}/out.csv",
        f"eval whole data --report {folder}/out.html",
        f"embed whole data --out {folder}/out.npy",
        f"index whole data --bits 28 --out {folder}/out.index",
        f"export whole --out {folder}/out.onnx",
        f"import whole --out {folder}/out.safetensors",
        f"preview data/a/0.ppm --out {folder}/out.png --model resnet18",
    )
    return [shlex.split(line) for line in lines]


def full_disk_in_training(box: Sandbox, tries: int) -> int:
    """At whichever write the room ends, a resume on a larger disk ends on the same weights."""
    expected = prepare(box)
    room = 3 * sum(path.stat().st_size for path in (box / "whole").iterdir()) // 1024
    failures = 0
    for step in range(tries):
        ended = box.run(*TRAIN, "--out", "disk/run", through=small_disk(4 + room * step // tries))
        if ended.code != 0:
            expect_failure(ended, "No space left")
            failures += 1
            if not (box / "kept/run/config.toml").exists():
                continue
            box.succeed("train", "--resume", "kept/run")
        assert last_model(box / "kept/run") == expected
    assert failures > 0
    return tries


def full_disk_under_the_cache(box: Sandbox, tries: int) -> int:
    expected = prepare(box)
    box.environment |= {"RECTIFIER_CACHE": "disk", "TMPDIR": "disk", "RECTIFIER_CACHE_GB": "1"}
    for step in range(tries):
        box.succeed(*TRAIN, "--out", f"run-{step}", through=small_disk(4 + 120 * step // tries))
        assert last_model(box / f"run-{step}") == expected
    return tries


def full_disk_under_a_result(box: Sandbox, _tries: int) -> int:
    prepare(box, 40)
    for words in writers("disk"):
        expect_failure(box.run(*words, through=small_disk(4)), "No space left")
        assert not list((box / "kept").iterdir()), words
    closed = ("sh", "-c", '"$@" > /dev/full', "sh")
    expect_failure(box.run("predict", "whole", "data", through=closed), "standard output")
    return len(writers("")) + 1


def read_only_folders(box: Sandbox, _tries: int) -> int:
    require(*UNPRIVILEGED)
    expected = prepare(box)
    (box / "closed").mkdir()
    box.environment["RECTIFIER_CACHE"] = "closed/cache"
    folders = [box / "closed", box / "whole", box / "data", *(box / "data").iterdir()]
    for folder in folders:
        folder.chmod(0o555)
    try:
        box.succeed(*TRAIN, "--out", "run", through=UNPRIVILEGED)
        assert last_model(box / "run") == expected
        for words in writers("."):
            box.succeed(*words, through=UNPRIVILEGED)
        for refused in [[*map(str, TRAIN), "--out", "closed/run"], *writers("closed")]:
            expect_failure(box.run(*refused, through=UNPRIVILEGED), "Permission denied")
    finally:
        for folder in folders:
            folder.chmod(0o755)
    return 2 * (len(writers("")) + 1)


def pause_at(box: Sandbox, pattern: str, *words: object) -> Process:
    """Holds a job once a file matches, and before its first checkpoint. One that got past that on a
    busy machine is started again."""
    folder = pattern.partition("/")[0]
    for _ in range(50):
        process = box.start(*words)
        process.wait_for(box.folder, pattern)
        process.signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        if (
            process.running()
            and any(box.folder.glob(pattern))
            and not any(box.folder.glob(f"{folder}/last.*"))
        ):
            return process
        ended = go_on(process)
        shutil.rmtree(box / folder, ignore_errors=True)
    raise AssertionError(f"{words} could not be held: {ended}")


def go_on(process: Process) -> Ended:
    process.signal(signal.SIGCONT)
    return process.wait()


def vanishing_files(box: Sandbox, _tries: int) -> int:
    expected = prepare(box, 400)
    archive = tar_of(
        {str(p.relative_to(box.folder)): p.read_bytes() for p in box.folder.glob("data/*/*")}
    )

    # Once they are cached, the images may go, and so may the cache.
    process = pause_at(box, "cached/split.csv", *TRAIN, "--out", "cached")
    (box / "data").rename(box / "away")
    shutil.rmtree(box / "cache")
    assert go_on(process).code == 0 and last_model(box / "cached") == expected
    (box / "away").rename(box / "data")

    box.environment["RECTIFIER_CACHE_GB"] = "0"
    process = pause_at(box, "uncached/split.csv", *TRAIN, "--out", "uncached")
    (box / "data/b").rename(box / "away")
    expect_failure(go_on(process), "put it back and resume")
    (box / "away").rename(box / "data/b")
    box.succeed("train", "--resume", "uncached")
    assert last_model(box / "uncached") == expected

    process = pause_at(box, "removed/split.csv", *TRAIN, "--out", "removed")
    shutil.rmtree(box / "removed")
    expect_failure(go_on(process), "removed/")

    box.write("data.tar", archive)
    from_tar = ("train", "data.tar", *TRAIN[2:], "--out")
    box.succeed(*from_tar, "uncut")
    process = pause_at(box, "cut/split.csv", *from_tar, "cut")
    box.write("data.tar", "")
    expect_failure(go_on(process), "cut short")
    box.write("data.tar", archive)
    box.succeed("train", "--resume", "cut")
    assert last_model(box / "cut") == last_model(box / "uncut")
    return 4


def jobs_at_once(box: Sandbox, tries: int) -> int:
    expected = prepare(box, 200)
    for step in range(tries):
        shutil.rmtree(box / "cache")
        outs = [("--out", f"same-{step}"), ("--out", f"same-{step}"), (), ()]
        ended = [process.wait() for process in [box.start(*TRAIN, *out) for out in outs]]
        assert sorted(each.code for each in ended[:2]) == [0, 2], ended
        expect_failure(max(ended[:2], key=lambda each: each.code), "Another run", "already holds")
        for run in (f"same-{step}", f"runs/data-{2 * step + 1}", f"runs/data-{2 * step + 2}"):
            assert last_model(box / run) == expected
    process = pause_at(box, "held/split.csv", *TRAIN, "--out", "held")
    expect_failure(box.run("train", "--resume", "held"), "Another run")
    assert go_on(process).code == 0 and last_model(box / "held") == expected
    return tries + 1


ACCIDENTS: list[Callable[[Sandbox, int], int]] = [
    full_disk_in_training,
    full_disk_under_the_cache,
    full_disk_under_a_result,
    read_only_folders,
    vanishing_files,
    jobs_at_once,
]
