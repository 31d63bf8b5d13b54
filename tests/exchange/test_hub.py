"""Downloads, against a hub and a file store that run in this process."""

import contextlib
import hashlib
import json
import signal
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import numpy as np
import pytest
from exchange_support import PROGRAM, read, rectifier, stored
from huggingface_hub import try_to_load_from_cache
from safetensors.numpy import save

COMMIT = "c0ffee" + "0" * 34
TOKEN = "hf_onlyForTheMockHub"
NAME = "hf:owner/tiny.tag"
TENSORS = {
    "features.0.weight": np.ones((4, 3, 3, 3), np.float32),
    "features.0.bias": np.ones(4, np.float32),
    "pre_logits.fc1.weight": np.random.default_rng(0).random((2000, 4, 8, 8), np.float32),
    "pre_logits.fc1.bias": np.ones(2000, np.float32),
    "head.fc.weight": np.ones((3, 2000), np.float32),
    "head.fc.bias": np.ones(3, np.float32),
}
WEIGHTS = save(TENSORS)
CONFIG = {
    "architecture": "vgg11",
    "label_names": ["crane", "猫", "crane"],
    "pretrained_cfg": {
        "input_size": [3, 16, 16],
        "crop_pct": 0.9,
        "interpolation": "bicubic",
        "mean": [0.2, 0.4, 0.6],
        "std": [0.5, 0.25, 0.125],
    },
}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub, path = self.server.hub, urlsplit(self.path).path
        hub.requests.append((self.server, self.command, path, self.headers["Authorization"]))
        if self.server is hub.store:
            return self.send_weights(hub)
        if not path.startswith("/owner/tiny.tag/resolve/"):
            return self.reply(401, X_Error_Code="RepoNotFound")
        if path.endswith("config.json"):
            body = json.dumps(hub.config).encode()
            tag = hashlib.sha1(b"blob %d\0" % len(body) + body).hexdigest()
            return self.reply(200, body, ETag=f'W/"{tag}"', X_Repo_Commit=hub.commit)
        if hub.weights is None:
            return self.reply(404, X_Error_Code="EntryNotFound")
        listing = {
            "X_Linked_Etag": f'"{hashlib.sha256(WEIGHTS).hexdigest()}"',
            "X_Linked_Size": len(WEIGHTS),
        }
        return self.reply(302, Location=hub.address(hub.store), X_Repo_Commit=hub.commit, **listing)

    do_HEAD = do_GET

    def send_weights(self, hub):
        start = int((self.headers["Range"] or "bytes=0-")[6:-1])
        rest, whole = hub.weights[start:], len(hub.weights)
        ranged = {"Content_Range": f"bytes {start}-{whole - 1}/{whole}"} if start else {}
        self.reply(206 if start else 200, rest[:800_000], Content_Length=len(rest), **ranged)
        hub.halfway.set()
        if not hub.drops and hub.go_on.wait(20) and not hub.closing:
            with contextlib.suppress(ConnectionError):
                self.wfile.write(rest[800_000:])


class Hub:
    def __init__(self, folder):
        self.folder, self.out = folder, folder / "m.safetensors"
        self.config, self.weights, self.commit = CONFIG, WEIGHTS, COMMIT
        self.requests, self.drops, self.closing = [], False, False
        self.halfway, self.go_on = threading.Event(), threading.Event()
        self.go_on.set()
        self.front, self.store = self.serve(), self.serve()
        self.variables = {
            "HF_HOME": str(folder / "home"),
            "HF_ENDPOINT": self.address(self.front),
            "HF_TOKEN": TOKEN,
        }

    def serve(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub = self
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server

    def address(self, server):
        return f"http://127.0.0.1:{server.server_port}/"

    def fetch(self, name=NAME, code=0, **variables):
        return rectifier(
            "import", name, "--out", self.out, code=code, env=self.variables | variables
        ).stderr

    def start(self, out):
        words = [PROGRAM, "import", NAME, "--out", self.folder / out]
        return subprocess.Popen(
            words, env=self.variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )

    def downloads(self):
        return sum(server is self.store for server, *_ in self.requests)

    def blobs(self):
        return sorted(
            (self.folder / "home/hub/models--owner--tiny.tag/blobs").iterdir(),
            key=lambda path: path.stat().st_size,
        )

    def assert_imported(self, out="m.safetensors"):
        found = read(self.folder / out)[1]["fc1.weight"]
        assert np.array_equal(found.ravel(), TENSORS["pre_logits.fc1.weight"].ravel())


@pytest.fixture
def hub(tmp_path):
    hub = Hub(tmp_path)
    yield hub
    hub.closing = True
    hub.go_on.set()
    for server in (hub.front, hub.store):
        server.shutdown()
        server.server_close()


def test_a_model_comes_with_its_own_preprocessing_and_classes(hub):
    assert f"Downloading {NAME} (3 MB)" in hub.fetch()
    hub.assert_imported()
    assert stored(hub.out, "classes") == ["crane", "猫", "crane (2)"]
    assert stored(hub.out, "preprocessing") == {
        "frame": [17, 17],
        "fit": "crop",
        "filter": "bicubic",
        "mean_size": [1, 1],
        "scale": pytest.approx([2 / 255, 4 / 255, 8 / 255]),
    }
    assert read(hub.out)[1]["preprocessing.mean"].ravel() == pytest.approx([51, 102, 153])


def test_the_token_goes_to_the_hub_alone(hub):
    messages = hub.fetch() + hub.fetch("hf:owner/private", code=2)
    assert {(server, token) for server, _, _, token in hub.requests} == {
        (hub.front, f"Bearer {TOKEN}"),
        (hub.store, None),
    }
    assert "HF_TOKEN" in messages
    assert TOKEN not in messages + hub.fetch("hf:a/b", code=2, HF_TOKEN=f"{TOKEN}\r\nHost: other")
    assert not any(
        TOKEN.encode() in path.read_bytes() for path in hub.folder.rglob("*") if path.is_file()
    )
    (hub.folder / "home/token").write_text("saved\n")
    hub.fetch("hf:owner/private", code=2, HF_TOKEN="")
    assert hub.requests[-1][3] == "Bearer saved"


def test_the_cache_needs_no_network_and_is_pythons_too(hub):
    cache = hub.folder / "elsewhere"
    hub.fetch(HF_HUB_CACHE=cache)
    hub.requests.clear()
    for name in (NAME, f"{NAME}@{COMMIT}"):
        assert hub.fetch(name, HF_HUB_CACHE=cache) == ""
    assert hub.requests == []
    found = try_to_load_from_cache("owner/tiny.tag", "model.safetensors", cache_dir=cache)
    rectifier("import", found, "--out", hub.out)
    assert stored(hub.out, "classes")[1] == "猫"


def test_a_revision_is_asked_for_and_all_files_come_from_its_commit(hub):
    hub.fetch(f"{NAME}@refs/pr/1")
    revisions = [path.split("/")[4] for server, _, path, _ in hub.requests if server is hub.front]
    assert revisions == ["refs%2Fpr%2F1", COMMIT, COMMIT, COMMIT]


def test_a_damaged_cache_is_noticed_and_mended(hub):
    hub.fetch()
    hub.blobs()[-1].write_bytes(WEIGHTS[:-1] + b"x")
    assert "not cached" in hub.fetch(code=2, HF_HUB_OFFLINE="1")
    hub.fetch()
    assert hub.blobs()[-1].read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("weights", "message"),
    [(WEIGHTS[:-1] + b"x", "hash"), (WEIGHTS + b"x", "more of")],
    ids=["changed", "longer"],
)
def test_a_wrong_download_is_not_kept(hub, weights, message):
    hub.weights = weights
    assert message in hub.fetch(code=1)
    assert len(hub.blobs()) == 1


def test_a_connection_that_keeps_breaking_is_taken_up_again(hub):
    hub.drops = True
    hub.fetch()
    hub.assert_imported()
    assert hub.downloads() == 3


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_download_spoils_nothing(hub, number):
    hub.go_on.clear()
    process = hub.start("first.safetensors")
    assert hub.halfway.wait(20)
    process.send_signal(number)
    process.communicate(timeout=20)
    assert process.returncode in (128 + signal.SIGINT, -signal.SIGKILL)
    hub.fetch(code=2, HF_HUB_OFFLINE="true")
    hub.go_on.set()
    hub.fetch()
    hub.assert_imported()
    assert len(hub.blobs()) == 2


def test_two_processes_share_one_download(hub):
    hub.go_on.clear()
    first = hub.start("first.safetensors")
    assert hub.halfway.wait(20)
    second = hub.start("second.safetensors")
    assert "Waiting for another process" in second.stderr.readline()
    hub.go_on.set()
    for process, out in ((first, "first.safetensors"), (second, "second.safetensors")):
        process.communicate(timeout=20)
        hub.assert_imported(out)
    assert hub.downloads() == 1


def test_offline_it_fails_at_once(hub):
    assert "HF_HUB_OFFLINE" in hub.fetch(code=2, HF_HUB_OFFLINE="1")
    assert hub.requests == []
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        start = time.monotonic()
        message = hub.fetch(
            code=2, HF_ENDPOINT=f"http://user:secret@127.0.0.1:{closed.getsockname()[1]}"
        )
    assert time.monotonic() - start < 4  # less than any timeout
    assert "cannot be reached" in message
    assert "secret" not in message


def test_a_proxy_is_used(hub):
    """The hub serves as the proxy for an endpoint that answers nothing itself."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://localhost:{closed.getsockname()[1]}"
        hub.fetch(HF_ENDPOINT=endpoint, http_proxy=hub.address(hub.front), no_proxy="127.0.0.1")
    hub.assert_imported()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"config": CONFIG | {"architecture": "resnetblur50"}}, "is a resnetblur50"),
        ({"config": CONFIG | {"model_args": {"act_layer": "silu"}}}, "changed vgg11"),
        ({"config": {"model_type": "vit"}}, "not in timm's format"),
        ({"weights": None}, "a pickle is never loaded"),
        ({"commit": "../../elsewhere"}, "does not answer"),
    ],
)
def test_what_cannot_be_used_costs_no_download(hub, changes, message):
    vars(hub).update(changes)
    assert message in hub.fetch(code=2)
    assert hub.downloads() == 0


def test_a_name_is_never_a_path_or_a_query(hub):
    for name in ("", "tiny", "a/b/c", "../b", "a/..", "a/b@", "a/b@../../c", "a/b?c", "a/b c"):
        assert "hf:owner/name" in hub.fetch(f"hf:{name}", code=2)
    assert hub.requests == []
