"""These tests use what `make wheel` leaves in build/: the wheel, and the archive's files."""

import os
import subprocess
import sys
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from tests.support.toy_folders import write_classes


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder outside the checkout, with toy classes in `data`."""
    home = tmp_path_factory.mktemp("home")
    write_classes(home / "data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RECTIFIER_CACHE", str(home / "cache"))
        yield home


@pytest.fixture(scope="module")
def site(home):
    """The folder that pip has installed the wheel into."""
    [wheel] = Path("build/wheel").glob("*.whl")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    subprocess.run([*pip, "--target", home / "site", wheel], check=True)
    return home / "site"


@pytest.fixture
def empty_hub(tmp_path):
    """The variables for a hub that has no model, and the paths that it was asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            asked.append(self.path)
            self.send_error(404)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        yield {"HF_ENDPOINT": endpoint, "HF_HOME": os.fspath(tmp_path / "hub")}, asked
        server.shutdown()
