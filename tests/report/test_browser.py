"""The pages in headless Chromium: made-up ones of every size, and those that the program writes."""

import base64
import io
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from safetensors.numpy import load_file

from bench.settings import ROOT

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "chrome"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")

NAMES = ["<b>bold", "秋田犬", 'R&D\'s "big" dog']
TOWERS = """
size = 24
layers = [
  { type = "conv", channels = 8, kernel = 5, stride = 2 },
  { type = "conv", channels = 8, kernel = 3, groups = 2 },
  { type = "fc", units = 16 },
  { type = "classifier" },
]
"""

# What reaches past the window or out of its card, unless it scrolls or is cut off on purpose.
OVERFLOWING = """() => {
  document.querySelectorAll('details').forEach(details => details.open = true);
  const outside = element => {
    const box = element.getBoundingClientRect();
    const room = (element.parentElement.closest('.card') ?? document.body).getBoundingClientRect();
    return box.width > 0 && (box.left < room.left - 1 || box.right > room.right + 1);
  };
  const found = [...document.querySelectorAll('body *:not(.scroll *, .name *)')].filter(outside);
  const bars = [...document.querySelectorAll('.scroll:has(.bars, .pairs, .few)')];
  found.push(...[document.documentElement, ...bars].filter(e => e.scrollWidth > e.clientWidth));
  return found.map(element => element.outerHTML.slice(0, 200));
}"""
COLLIDING_LABELS = """() => [...document.querySelectorAll('svg')].flatMap(svg => {
  const texts = [...svg.querySelectorAll(':scope > text')];
  const boxes = texts.map(text => text.getBoundingClientRect());
  const meet = (a, b) =>
    a.left < b.right && b.left < a.right && a.top < b.bottom - 2 && b.top < a.bottom - 2;
  return texts.filter((_, i) => boxes.slice(0, i).some(box => meet(box, boxes[i])));
}).map(text => text.textContent)"""


def rectifier(folder, *words):
    environment = {**os.environ, "RECTIFIER_CACHE": str(folder / "cache")}
    command = [ROOT / "build" / "rectifier", *words]
    return subprocess.check_output(command, cwd=folder, env=environment)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds the made-up pages, and two runs on three classes, each bright in one colour."""
    folder = tmp_path_factory.mktemp("pages")
    subprocess.run([ROOT / "build" / "report_pages", folder], check=True)
    random = np.random.default_rng(0)
    for split, count in ("train", 30), ("val", 8):
        for label, name in enumerate(NAMES):
            (folder / "data" / split / name).mkdir(parents=True)
            for index in range(count):
                mislabelled = split == "val" and index == 0
                pixels = random.integers(0, 120, (300, 400, 3), np.uint8)
                pixels[..., (label + mislabelled) % 3] += 70 + 2 * index
                Image.fromarray(pixels).save(folder / "data" / split / name / f"{index}.jpg")
    (folder / "towers.toml").write_text(TOWERS)
    train = ["train", "data", "--model", "towers.toml", "--batch", "8", "--device", "cpu"]
    rectifier(folder, *train, "--epochs", "8", "--activation", "prelu", "--out", "run")
    rectifier(folder, *train, "--epochs", "1", "--out", "brief")
    rectifier(folder, "eval", "run", "data", "--against", "brief", "--report", "eval.html")
    brief = ["--seeds", "2", "--set", "steps=2", "--set", "size=63", "--set", "width=0.05"]
    rectifier(folder, "reproduce", "towers", "--data", "data", *brief, "--device", "cpu")
    return folder


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """Fails the test if a page asks for anything but itself, or the browser complains."""
    page = browser.new_page(offline=True)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    yield page
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert complaints == []
    page.close()


def pixels_of(image):
    file = base64.b64decode(image.get_attribute("src").partition(",")[2])
    return np.asarray(Image.open(io.BytesIO(file)).convert("RGB"), float)


@pytest.mark.parametrize(
    "name", ["2", "10", "30-against", "1000", "1000-against", "search", "run/report", "eval"]
)
def test_a_page_fits_any_window(page, folder, name):
    page.goto((folder / f"{name}.html").as_uri())
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.locator("img[src=x], b:text-is('bold'), b:text-is('index')").count() == 0
    assert "<b>bold" in page.inner_text("body")
    expect_it_to_fit(page)


def test_an_experiments_page_fits_any_window(page, folder):
    page.goto((folder / "runs" / "towers" / "report.html").as_uri())
    assert page.locator(".filters").count() == 3  # two towers, and one
    expect_it_to_fit(page)


def expect_it_to_fit(page):
    for width in 360, 600, 900, 1280:
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(OVERFLOWING) == [], width
        assert page.evaluate(COLLIDING_LABELS) == [], width


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_stands_out_from_the_page(page, folder, scheme):
    def luminance(selector, colour):
        text = page.eval_on_selector(selector, f"element => getComputedStyle(element).{colour}")
        rgb = np.array(text[4:-1].split(","), float) / 255
        return ((rgb + 0.055) / 1.055) ** 2.4 @ [0.2126, 0.7152, 0.0722] + 0.05

    page.emulate_media(color_scheme=scheme)
    page.goto((folder / "10.html").as_uri())
    ground = luminance(".card", "backgroundColor")
    assert (ground > 0.5) == (scheme == "light")
    for selector in "h2", "p", "span.blue", "span.orange", "span.green":
        ink = luminance(selector, "color")
        assert max(ink / ground, ground / ink) >= 4.5, selector  # WCAG's level AA


def test_the_mistakes_are_the_mislabelled_images(page, folder):
    page.goto((folder / "run" / "report.html").as_uri())
    cards = page.locator("#Mistakes .card").all()
    assert sorted(card.locator(".file").inner_text() for card in cards) == sorted(
        f"val/{name}/0.jpg" for name in NAMES
    )
    for card in cards:
        picture = pixels_of(card.locator("img"))
        assert picture.shape == (168, 224, 3)
        assert card.locator(".wrong .name").inner_text() == NAMES[picture.mean((0, 1)).argmax()]
    assert str(folder) not in page.content()


def test_the_filters_are_the_models_own_by_tower(page, folder):
    page.goto((folder / "eval.html").as_uri())
    weights = load_file(folder / "run" / "best.safetensors")["conv1.weight"]
    towers = [tower.locator("img").all() for tower in page.locator(".filters").all()]
    assert [len(tower) for tower in towers] == [4, 4]
    for image, kernel in zip(towers[0] + towers[1], weights, strict=True):
        expected = 127.5 + 127.5 * kernel.transpose(1, 2, 0) / np.abs(kernel).max()
        np.testing.assert_allclose(pixels_of(image), expected, atol=0.51)


def test_filters_for_grey_images_are_the_sums_of_their_colours(page, folder):
    (folder / "grey" / NAMES[0]).mkdir(parents=True)
    Image.linear_gradient("L").save(folder / "grey" / NAMES[0] / "1.png")
    rectifier(folder, "eval", "run", "grey", "--report", "grey.html")
    page.goto((folder / "grey.html").as_uri())
    kernel = load_file(folder / "run" / "best.safetensors")["conv1.weight"][0].sum(0)
    expected = np.dstack([127.5 + 127.5 * kernel / np.abs(kernel).max()] * 3)
    np.testing.assert_allclose(pixels_of(page.locator(".filters img").first), expected, atol=0.51)


def test_the_neighbours_are_the_nearest_by_embed(page, folder):
    page.goto((folder / "eval.html").as_uri())
    paths = sorted(str(path.relative_to(folder / "data")) for path in folder.glob("data/val/*/*"))
    rectifier(folder, "embed", "run", *(f"data/{path}" for path in paths), "--out", "features.npy")
    features = np.load(folder / "features.npy")
    rows = page.locator(".query").all()
    assert len(rows) == 5
    for row in rows:
        query, *shown = (paths.index(i.get_attribute("alt")) for i in row.locator("img").all())
        distances = np.linalg.norm(features - features[query], axis=1)
        printed = [float(text) for text in row.locator(".matches span").all_inner_texts()]
        np.testing.assert_allclose(printed, np.sort(distances)[1:7], rtol=0.02)
        np.testing.assert_allclose(printed, distances[shown], rtol=0.02)


def test_the_figures_are_those_of_eval(page, folder):
    page.goto((folder / "run" / "report.html").as_uri())
    result = json.loads(rectifier(folder, "eval", "run", "data", "--json"))
    assert page.locator(".tiles dd").first.inner_text() == f"{1 - result['top1_error']:.2%}"
