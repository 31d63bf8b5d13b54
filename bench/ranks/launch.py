"""Open MPI's launcher, from the environment that the program was built in."""

from bench.settings import ROOT

MPIRUN = ROOT / ".deps" / "build" / "bin" / "mpirun"


def mpirun(count: int) -> list[str]:
    """The words before a command that is to run as `count` ranks, on however few cores."""
    return [str(MPIRUN), "--allow-run-as-root", "--oversubscribe", "-n", str(count)]
