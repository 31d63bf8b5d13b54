"""The completion script, called as bash calls it."""

import shlex
import subprocess

import pytest

from tests.support.toy_folders import PROGRAM


def complete(*words):
    """The candidates, and "<files>" if bash is to offer file names."""
    script = f"""
        source <({shlex.quote(str(PROGRAM))} completion bash)
        compopt() {{ echo '<files>'; }}
        COMP_WORDS=(rectifier "$@") COMP_CWORD=$#
        _rectifier {shlex.quote(str(PROGRAM))} "${{@: -1}}"
        echo "${{COMPREPLY[@]}}" """
    return subprocess.check_output(["bash", "-c", script, "bash", *words], text=True).split()


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["pre"], ["predict", "preview"]),
        (["--v"], ["--version"]),
        (["help", "tr"], ["train"]),
        (["train", "photos", "--ep"], ["--epochs"]),
        (["train", "--model", "vgg1"], ["<files>", "vgg11", "vgg13", "vgg16", "vgg19"]),
        (["train", "--recipe", "fine"], ["<files>", "fine-tune"]),
        (["train", "--epochs", ""], []),
        (["train", "--epochs", "3", ""], ["<files>"]),
        (["eval", "--views", ""], ["center", "ten", "map", "dense"]),
        (["eval", "--precision", "=", "f"], ["fp32"]),
        (["eval", "--strict", "$(exit 1)"], ["<files>"]),
        (["inspect", "--batch", "8", "resnet5"], ["<files>", "resnet50"]),
        (["completion", ""], ["bash", "zsh", "fish"]),
        (["nonsense", ""], []),
    ],
)
def test_candidates(words, expected):
    assert complete(*words) == expected
