"""The quick, seeded forms of `python -m bench.faults` and `make fuzz`."""

import random
import shlex
import signal

import pytest

from bench import seeds
from bench.faults import accidents, kills, limits
from bench.sandbox import Sandbox

# These take a second or so each.
SLOW = {"a gzip file that unpacks to 20 GB", "a list of 1,000,001 classes"}


def test_resumes_after_kills_end_on_the_unbroken_runs_weights(tmp_path):
    assert kills.kill_and_resume(Sandbox(tmp_path), 6, images=90).total() == 6


@pytest.mark.parametrize("accident", accidents.ACCIDENTS)
def test_accident(tmp_path, accident):
    try:
        assert accident(Sandbox(tmp_path), 2) > 0
    except accidents.UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    box = Sandbox(tmp_path_factory.mktemp("limits"))
    limits.prepare(box)
    seeds.make_files(box.inside("seeds"))
    return box


@pytest.mark.parametrize("name", [name for name in limits.CASES if name not in SLOW])
def test_input_past_a_limit_is_refused_under_caps(prepared, name):
    assert "\n" not in limits.attempt(prepared, name).err


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("every/best.safetensors", "predict {} data/a/0.ppm"),
        ("every.onnx", "import {} --out out.safetensors"),
        ("every.toml", "inspect {}"),
        ("data.index", "search {} data/a/0.ppm"),
        ("every/split.csv", "check data --split {}"),
        (seeds.FIXTURES / "zip64.zip", "check {}"),
    ],
)
def test_a_damaged_file_works_or_is_refused(prepared, file, command):
    box = Sandbox(prepared / "seeds")
    whole, chance = box.folder / file, random.Random(command)
    codes = set()
    for _ in range(10):
        damaged = bytearray(whole.read_bytes())
        start = chance.randrange(len(damaged))
        damaged[start : start + chance.choice([1, 1, 4, len(damaged)])] = chance.randbytes(1)
        box.write(f"damaged{whole.suffix}", bytes(damaged))
        ended = box.run(*shlex.split(command.format(f"damaged{whole.suffix}")))
        assert ended.code == 0 or (ended.code == 2 and ended.last_line().startswith("error: ")), (
            ended
        )
        codes.add(ended.code)
    assert 2 in codes


def test_the_first_signal_stops_the_unpacking_of_an_archive(tmp_path):
    box = Sandbox(tmp_path)
    box.write("data.tar.gz", limits.gzip_bomb(1))
    process = accidents.pause_at(box, "cache/data/draft-*/0", "check", "data.tar.gz")
    process.signal(signal.SIGINT)
    assert accidents.go_on(process).code == 128 + signal.SIGINT
    assert not list((box / "cache/data").iterdir())
