"""The check that folders depend one way, on small made-up trees."""

import pytest

from scripts.includes import problems

TREE = {
    "docs/architecture.md": "| `src/base` | a |\n| `src/data` | b |\n| `src/api` | c |\n"
    "| `src/cli` | d |\n",
    "include/rectifier/error.h": "#include <string>",
    "src/base/files.h": '#include "rectifier/error.h"',
    "src/data/image.h": '#include "base/files.h"',
    "src/data/codec.h": "#include <opencv2/core.hpp>",
    "src/api/job.h": '#include "data/image.h"',
    "src/cli/command.h": '#include "rectifier/error.h"',
    "python/native/module.cpp": '#include <Python.h>\n#include "cli/command.h"',
}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("src/api/good.cpp", '#include "base/files.h"', None),
        ("src/base/up.cpp", '#include "data/image.h"', "may not use src/data"),
        ("src/base/up.cu", "  # include <data/image.h>", "may not use src/data"),
        ("src/base/up.cpp", '#include "../data/image.h"', "name it from src/"),
        ("src/cli/deep.cpp", '#include "api/job.h"', "may not use src/api"),
        ("python/native/deep.cpp", '#include "base/files.h"', "may not use src/base"),
        ("include/rectifier/leak.h", '#include "base/files.h"', "may not use src/base"),
        ("src/api/leak.cpp", "#include <opencv2/core.hpp>", "belongs in src/data/"),
        ("src/api/leak.cpp", '#include "data/codec.h"', "through data/codec.h"),
        ("src/new/thing.cpp", "", "src/new has no row"),
    ],
)
def test_only_a_wrong_include_is_named(tmp_path, name, text, expected):
    for path, contents in (TREE | {name: text}).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(contents)
    assert [expected in problem for problem in problems(tmp_path)] == [True] * bool(expected)
