"""The archive's files, which `cmake --install` wrote, moved to another folder."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from scripts.release import pack
from tests.support.toy_folders import QUICK_WORDS, command

TOOLS = Path(".deps/build/bin").resolve()


@pytest.fixture(scope="module")
def prefix(home):
    return Path(shutil.copytree("build/stage/archive", home / "moved here", symlinks=True))


def loaded_libraries(call, variables):
    variables = variables | {"LD_DEBUG": "files"}
    trace = subprocess.run(call, env=variables, capture_output=True, text=True).stderr
    return [Path(path).resolve() for path in re.findall(r"calling init: (.*\.so.*)", trace)]


def test_it_trains_and_predicts_through_a_link_with_an_empty_environment(home, prefix):
    (home / "link").symlink_to(prefix / "bin/rectifier")
    how = {"program": home / "link", "cwd": home, "env": {}}
    [run] = command("train", "data", *QUICK_WORDS, "--epochs=5", **how)
    [line] = command("predict", run["run"], "data/red/0.png", **how)
    assert line["top"][0]["class"] == "red"


def test_it_downloads_with_nothing_but_its_own_libraries_and_glibc(home, prefix, empty_hub):
    variables, asked = empty_hub
    call = [prefix / "bin/rectifier", "import", "hf:a/b", "--out", home / "b.safetensors"]
    loaded = loaded_libraries(call, variables | {"LD_LIBRARY_PATH": str(TOOLS.parent / "lib")})
    assert asked[0].startswith("/a/b/")
    assert prefix / "lib/rectifier/libcurl.so.4" in loaded
    foreign = {path.name.split(".")[0] for path in loaded if not path.is_relative_to(prefix)}
    glibc = r"ld-linux.*|lib(c|m|dl|rt|pthread|resolv|nss_.*)"
    assert [name for name in foreign if not re.fullmatch(glibc, name)] == []


def test_it_has_its_licences_and_no_library_that_it_must_not_ship(prefix):
    names = " ".join(path.name for path in prefix.glob("lib/**/*.so*"))
    assert not re.search(r"x26[45]|avcodec|videoio|lzo|libmpi|cudnn|cublas", names)
    licences = prefix / "share/doc/rectifier/licences"
    packages = re.findall(r"^\| ([a-z_]\S+) \|", (licences / "README.md").read_text(), re.M)
    assert {"onednn", "libopencv", "libheif", "libstdcxx", "libcurl", "cli11"} <= set(packages)
    assert [name for name in packages if not any((licences / name).iterdir())] == []


def test_no_library_looks_for_settings_or_plug_ins_where_it_was_built(prefix):
    folder = bytes(TOOLS.parent)
    assert [file for file in prefix.glob("lib/rectifier/*") if folder in file.read_bytes()] == []


def test_the_example_builds_against_it_with_the_systems_compiler(home, prefix):
    compiler = shutil.which("c++", path=os.defpath) or TOOLS / "g++"
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_COMPILER={compiler}"]
    build = home / "example"
    subprocess.run([TOOLS / "cmake", "-S", "examples/cpp", "-B", build, *settings], check=True)
    subprocess.run([TOOLS / "cmake", "--build", build], check=True)

    def classify(*words):
        call = [build / "classify", *words]
        return subprocess.run(call, cwd=home, env={}, capture_output=True, text=True)

    good = classify("data", "data/green/1.png", "data/red/2.png")
    assert good.stdout == "data/green/1.png: green\ndata/red/2.png: red\n", good.stderr
    assert "Epoch 10/10" in good.stderr
    bad = classify("absent", "data/red/2.png")
    assert (bad.returncode, bad.stderr[:18]) == (1, "Cannot find absent")


def test_tar_unpacks_what_was_packed(tmp_path, monkeypatch):
    monkeypatch.setattr(pack, "KEPT", tmp_path / "kept")
    monkeypatch.setattr(pack, "LARGE", 1000)
    files = {"bin/a": os.urandom(1025), "lib/b": bytes(2048), "lib/c": bytes(2048), "d": b""}
    for name, contents in files.items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_bytes(contents)
    (tmp_path / "in/bin/a").chmod(0o755)
    (tmp_path / "in/lib/link").symlink_to("b")
    pack.pack(tmp_path / "in", tmp_path / "packed.tar.xz")
    subprocess.run(["tar", "-xf", "packed.tar.xz"], cwd=tmp_path, check=True)
    assert {name: (tmp_path / name).read_bytes() for name in files} == files
    assert os.access(tmp_path / "bin/a", os.X_OK)
    assert (tmp_path / "lib/link").readlink() == Path("b")
