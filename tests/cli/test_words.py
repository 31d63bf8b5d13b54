"""Names that the parser's library could take for its own syntax."""

import shutil
import subprocess
from pathlib import Path

from tests.support.toy_folders import PROGRAM, command

MODEL = Path("tests/formats/model-2.safetensors").resolve()


def test_any_name_reaches_the_command_as_it_was_typed(tmp_path):
    for names in (["[2024]", "[a,b]", "[]", "[[aa]]", "a,b", "%%", "++", "\x01["], ["{}"]):
        for name in names:
            shutil.copy("tests/api/released/data/dark/0.ppm", tmp_path / name)
        lines = command("predict", MODEL, *names, cwd=tmp_path)
        assert [line["path"] for line in lines] == names


def test_an_empty_value_does_not_take_the_next_word():
    call = [PROGRAM, "predict", MODEL, "--csv=", "one.jpg", "two.jpg"]
    ended = subprocess.run(call, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr) == (2, "error: --csv is empty; give it a value.\n")
