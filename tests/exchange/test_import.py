"""Other tools' classifiers, imported, give what those tools give."""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
import timm
import torch
from exchange_support import (
    FULL_SIZE,
    MEAN,
    STD,
    assert_same,
    normalised,
    predict,
    predict_all,
    random_pixels,
    rectifier,
    runtime,
    softmax,
    stored,
    unit,
)
from onnx import helper, numpy_helper
from PIL import Image
from safetensors.torch import save_file
from torch import nn
from torchvision import models

SIDE = 32
PIXELS = random_pixels(2, SIDE)


def trained(network):
    """No bias, scale or statistic is left at its trivial start, and the signal keeps its size."""
    torch.manual_seed(0)
    for name, values in network.state_dict().items():
        if values.ndim > 1:
            nn.init.kaiming_uniform_(values, a=0.7)
        elif name.endswith(("weight", "running_var")):
            values.uniform_(0.5, 1)
        elif values.is_floating_point():
            values.normal_(std=0.1)
    return network.eval()


def probabilities(network, batch):
    with torch.no_grad():
        return network(torch.from_numpy(batch)).softmax(1).numpy()


def narrow_vgg(normalised):
    network = nn.Module()
    network.features = models.vgg.make_layers([4, "M", 6, 6, "M", 8, 8, 8, 8, "M"], normalised)
    hidden = [
        nn.Linear(8 * 4 * 4, 24),
        nn.ReLU(),
        nn.Dropout(),
        nn.Linear(24, 24),
        nn.ReLU(),
        nn.Dropout(),
    ]
    network.classifier = nn.Sequential(*hidden, nn.Linear(24, 7))
    network.forward = lambda batch: network.classifier(network.features(batch).flatten(1))
    return network


def narrow_resnet(block, **settings):
    return timm.models.ResNet(block, (2, 1, 1, 2), 7, channels=(8, 16, 16, 32), **settings)


STATE_DICTS = {
    "vgg": lambda: narrow_vgg(False),
    "vgg_bn": lambda: narrow_vgg(True),
    "resnet": lambda: narrow_resnet(timm.models.resnet.BasicBlock),
    "resnext": lambda: narrow_resnet(timm.models.resnet.Bottleneck, cardinality=2, base_width=32),
}


@pytest.mark.parametrize("name", STATE_DICTS)
@pytest.mark.parametrize(
    ("prefix", "kind"),
    [("", torch.float32), ("module.", torch.float16), ("_orig_mod.", torch.bfloat16)],
)
def test_names_tell_the_network(tmp_path, name, prefix, kind):
    network = trained(STATE_DICTS[name]()).to(kind)
    save_file({prefix + key: value for key, value in network.state_dict().items()}, tmp_path / "w")
    rectifier("import", tmp_path / "w", "--size", SIDE, "--out", tmp_path / "m.safetensors")
    expected = probabilities(network.float(), normalised(PIXELS))
    assert_same(predict(tmp_path, tmp_path / "m.safetensors", PIXELS), expected, name)


@pytest.mark.parametrize(
    ("name", "make"),
    [("resnet18", models.resnet18)]
    + FULL_SIZE
    * [
        ("alexnet", models.alexnet),
        ("vgg11", models.vgg11_bn),
        ("resnet50", models.resnet50),
        ("vgg13", lambda: timm.create_model("vgg13")),
    ],
)
def test_published_networks_get_the_presets_names(tmp_path, name, make):
    network, pixels, out = trained(make()), random_pixels(1, 224), tmp_path / "m.safetensors"
    save_file(network.state_dict(), tmp_path / "w")
    rectifier("import", tmp_path / "w", "--model", name, "--out", out)
    assert_same(predict(tmp_path, out, pixels), probabilities(network, normalised(pixels)), name)
    assert stored(out, "preprocessing")["frame"] == [256, 256]
    assert stored(out, "classes")[999] == "999"
    ours, preset = (
        [
            layer["name"]
            for layer in json.loads(rectifier("inspect", each, "--json").stdout)["layers"]
        ]
        for each in (out, name.replace("alexnet", "alexnet-owt"))
    )
    assert [layer for layer in ours if "_norm" not in layer] == [
        layer for layer in preset if "_norm" not in layer
    ]
    for path in (out, tmp_path / "w"):
        path.unlink()


class Tutorial(nn.Module):
    TOML = """size = 32
    layers = [
      { type = "conv", channels = 4, kernel = 5, norm = true, biased = true },
      { type = "max-pool", size = 4 },
      { type = "fc", units = 9 },
      { type = "classifier" },
    ]"""

    def __init__(self):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 4, 5), nn.BatchNorm2d(4)
        self.fc1, self.fc2 = nn.Linear(4 * 7 * 7, 9), nn.Linear(9, 3)

    def forward(self, batch):
        maps = torch.max_pool2d(self.bn1(self.conv1(batch)).relu(), 4)
        return self.fc2(self.fc1(maps.view(maps.size(0), -1)).relu())


def test_a_description_serves_where_names_do_not(tmp_path):
    network, weights, out = trained(Tutorial()), tmp_path / "w", tmp_path / "m.safetensors"
    save_file(network.state_dict(), weights)
    assert "--model" in rectifier("import", weights, "--out", out, code=2).stderr
    assert (
        "conv1.weight is [4, 3, 5, 5]"
        in rectifier("import", weights, "--model", "vgg11", "--out", out, code=2).stderr
    )
    (tmp_path / "net.toml").write_text(Tutorial.TOML)
    (tmp_path / "names.txt").write_text("cat\ndog\n")
    words = [
        "import",
        weights,
        "--model",
        tmp_path / "net.toml",
        "--out",
        out,
        "--classes",
        tmp_path / "names.txt",
    ]
    assert "names 2 classes" in rectifier(*words, code=2).stderr
    assert not out.exists()
    (tmp_path / "names.txt").write_text("cat\ndog\nbird\n")
    rectifier(*words)
    assert stored(out, "classes") == ["cat", "dog", "bird"]
    assert_same(predict(tmp_path, out, PIXELS), probabilities(network, normalised(PIXELS)))


def test_a_variant_with_more_tensors_is_refused(tmp_path):
    network = narrow_resnet(timm.models.resnet.BasicBlock, avg_down=True, stem_type="deep")
    save_file(network.state_dict(), tmp_path / "w")
    assert "export it as ONNX" in predict_all(tmp_path, [tmp_path / "w"], PIXELS)[0].refusal


class Mixed(nn.Module):
    """Normalises its input, and has every layer that PyTorch exports as one of ours."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, padding=1, bias=False),
            nn.BatchNorm2d(8),
            nn.PReLU(8),
            nn.MaxPool2d(3, 2, ceil_mode=True),
        )
        self.block = models.resnet.BasicBlock(8, 8)
        self.neck = nn.Sequential(
            nn.AvgPool2d(3, 2, 1),
            nn.Conv2d(8, 12, 3, 2, groups=2),
            nn.LeakyReLU(0.1),
            nn.BatchNorm2d(12),
            nn.AdaptiveAvgPool2d(3),
        )
        self.tail = nn.Sequential(
            nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(12, 16, bias=False), nn.Tanh()
        )
        self.hidden = nn.Sequential(nn.Linear(108, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Dropout())
        self.other, self.last = nn.Linear(12, 16), nn.Linear(16, 5)

    def forward(self, batch):
        maps = self.neck(
            self.block(self.stem((batch - torch.from_numpy(MEAN)) / torch.from_numpy(STD)))
        )
        return self.last(
            self.hidden(maps.view(maps.size(0), -1))
            + self.tail(maps)
            + self.other(maps.mean((2, 3)))
        )


@pytest.mark.parametrize(
    "settings",
    [
        {"dynamo": True, "dynamic_shapes": [{0: "batch"}], "verbose": False},
        {"dynamo": False, "opset_version": 10, "keep_initializers_as_inputs": True},
        {
            "dynamo": False,
            "do_constant_folding": False,
            "input_names": ["x"],
            "dynamic_axes": {"x": [0]},
        },
    ],
    ids=["dynamo", "old", "dynamic"],
)
def test_pytorch_exporters(tmp_path, settings):
    network = trained(Mixed())
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network, (torch.zeros(2, 3, SIDE, SIDE),), tmp_path / "m.onnx", **settings
        )
    assert_same(
        predict(tmp_path, tmp_path / "m.onnx", PIXELS), probabilities(network, unit(PIXELS))
    )


def narrowed_zoo_model(name):
    """ONNX ships the zoo's graphs with constants for weights. These get varied ones, and a
    sixteenth of the channels."""
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    graph, random = model.graph, np.random.default_rng(0)
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    shapes = {key: values.shape for key, values in constants.items() if values.dtype == np.float32}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shapes[node.output[0]] = constants.pop(node.input[0])
        graph.node.remove(node)

    def narrow(sides):
        return [side // 16 if side > 11 and side != 1000 else side for side in sides]

    constants = {
        key: np.array(narrow(values)) for key, values in constants.items() if key not in shapes
    }
    for key, shape in shapes.items():
        sides = narrow(shape)
        bound = np.sqrt((2 if "resnet" in name else 6) / np.prod(sides[1:]))
        values = (
            random.uniform(-bound, bound, sides)
            if len(sides) > 1
            else random.uniform(0.2, 0.6, sides)
        )
        constants[key] = values.astype(np.float32)
    image = next(
        port
        for port in graph.input
        if len(port.type.tensor_type.shape.dim) == 4 and port.name not in shapes
    )
    ports = [
        helper.make_tensor_value_info(
            key, helper.np_dtype_to_tensor_dtype(values.dtype), values.shape
        )
        for key, values in constants.items()
    ]
    tensors = [numpy_helper.from_array(values, key) for key, values in constants.items()]
    graph.CopyFrom(helper.make_graph(graph.node, name, [image, *ports], graph.output, tensors))
    return model


@pytest.mark.parametrize("name", ["bvlc_alexnet", "resnet50", "vgg19", "zfnet512"])
def test_model_zoo(tmp_path, name):
    path, pixels, out = tmp_path / "m.onnx", random_pixels(1, 224), tmp_path / "m.safetensors"
    onnx.save(narrowed_zoo_model(name), path)
    assert "--pixels caffe" in rectifier("import", path, "--out", out).stderr
    assert_same(predict(tmp_path, out, pixels), runtime(path)(normalised(pixels)), name)


def parsed(folder, body, opset=13, image="float[N,3,32,32]", **shapes):
    """A graph in ONNX's text, from x to y, with random weights of the given shapes."""
    model = onnx.parser.parse_model(
        f'<ir_version: 7, opset_import: ["": {opset}]> g ({image} x) => (float[N,C] y) {{ {body} }}'
    )
    random = np.random.default_rng(1)
    for name, shape in shapes.items():
        values = (
            random.normal(0, 1 / np.sqrt(max(shape) * 4), shape)
            if isinstance(shape, tuple)
            else shape
        )
        model.graph.initializer.append(numpy_helper.from_array(np.array(values, np.float32), name))
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


PLAIN = "c = Conv(x, w) r = Relu(c) p = GlobalAveragePool(r) f = Flatten(p) y = MatMul(f, v)"
PLAIN_WEIGHTS = {"w": (6, 3, 3, 3), "v": (6, 4)}


def test_the_zoos_grey_mnist_form(tmp_path):
    body = """c = Conv<auto_pad = "SAME_UPPER">(x, w) a = Add(c, b) r = Relu(a)
        p = MaxPool<kernel_shape = [3, 3], strides = [3, 3]>(r)
        s = Constant<value = int64[2] {1, 400}>() f = Reshape(p, s)
        t = Constant<value = int64[2] {400, 10}>() m = Reshape(v, t)
        g = MatMul(f, m) y = Add(g, d)"""
    path = parsed(
        tmp_path,
        body,
        8,
        "float[1,1,32,32]",
        w=(4, 1, 5, 5),
        b=(4, 1, 1),
        v=(4, 10, 10, 10),
        d=(1, 10),
    )
    grey = np.einsum("nchw,c->nhw", unit(PIXELS[:1]), np.float32([0.299, 0.587, 0.114]))[None]
    assert_same(predict(tmp_path, path, PIXELS[:1]), softmax(runtime(path)(grey)))


def test_a_graph_that_takes_bytes_and_ends_in_a_pool(tmp_path):
    body = """n = Sub(x, mean) d = Div(n, std) c = Conv(d, w) r = Relu(c)
        m = Mul(k, r) a = Sub(b, m)
        p = ReduceMax<axes = [-1, -2], keepdims = 0>(a) y = Softmax(p)"""
    mean = np.random.default_rng(2).uniform(100, 140, (1, 3, SIDE, SIDE))
    path = parsed(tmp_path, body, mean=mean, std=58, w=(6, 3, 3, 3), k=(6, 1, 1), b=(1, 6, 1, 1))
    assert_same(predict(tmp_path, path, PIXELS), runtime(path)(unit(PIXELS) * 255))


def test_a_global_pool_takes_another_size(tmp_path):
    path, out = parsed(tmp_path, PLAIN, **PLAIN_WEIGHTS), tmp_path / "m.safetensors"
    rectifier("import", path, "--out", out, "--size", "40x48")
    pixels = random_pixels(1, 40, 48)
    larger = parsed(tmp_path, PLAIN, image="float[N,3,40,48]", **PLAIN_WEIGHTS)
    assert_same(predict(tmp_path, out, pixels), softmax(runtime(larger)(normalised(pixels))))
    assert stored(out, "preprocessing")["frame"] == [40, 48]
    path = parsed(tmp_path, "f = Flatten(x) y = MatMul(f, v)", v=(3072, 2))
    assert "only 32 x 32" in rectifier("import", path, "--out", out, "--size", 40, code=2).stderr


def test_pixels_says_what_the_graph_takes(tmp_path):
    path = parsed(
        tmp_path,
        PLAIN,
        image="float[N,3,H,W]",
        w=np.random.default_rng(3).normal(0, 0.01, (6, 3, 3, 3)),
        v=(6, 4),
    )
    out, picture = tmp_path / "m.safetensors", tmp_path / "picture.png"
    rectifier("import", path, "--out", out, "--pixels", "caffe", "--size", SIDE)
    Image.fromarray(PIXELS[0]).save(picture)
    top = json.loads(rectifier("predict", out, picture, "--json", "--precision", "fp32").stdout)[
        "top"
    ]
    found = np.array(
        [[entry["probability"] for entry in sorted(top, key=lambda entry: entry["class"])]]
    )
    bgr = unit(PIXELS[:1])[:, ::-1] * 255 - np.float32([103.939, 116.779, 123.68]).reshape(3, 1, 1)
    assert_same(found, softmax(runtime(path)(bgr)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("r = Relu", "[gate] r = HardSwish", "Node gate (HardSwish)"),
        ("Conv(x, w)", "Conv<dilations = [2, 2]>(x, w)", "Node 0 (Conv)"),
        ("Conv(x, w)", "Conv<pads = [0, 0, 1, 1]>(x, w)", "one end"),
        ("Relu(c)", "Mul(c, c)", "two maps"),
        ("Relu(c)", "Relu(p)", "earlier node"),
        ("Relu(c)", "Concat<axis = 1>(c, c)", "spatial pyramid"),
        ("y = MatMul(f, v)", "g = MatMul(f, v) y = Sigmoid(g)", "not a score"),
        ("y = MatMul(f, v)", "g = Softmax(f) y = MatMul(g, v)", "cannot follow a Softmax"),
        (
            "c =",
            "n = Constant<value = int64[1] {2000000000}>() z = ConstantOfShape(n) c =",
            "far more numbers",
        ),
    ],
)
def test_what_cannot_be_imported_is_named(tmp_path, old, new, message):
    path = parsed(tmp_path, PLAIN.replace(old, new), **PLAIN_WEIGHTS)
    assert message in rectifier("import", path, "--out", tmp_path / "m.safetensors", code=2).stderr


def test_external_data_stays_within_the_folder(tmp_path):
    inner = tmp_path / "inner"
    inner.mkdir()
    path = parsed(inner, PLAIN, **PLAIN_WEIGHTS)
    expected = softmax(runtime(path)(normalised(PIXELS)))
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="data", size_threshold=0)
    assert_same(predict(tmp_path, path, PIXELS), expected)

    (inner / "data").rename(tmp_path / "data")
    (inner / "link").symlink_to(tmp_path / "data")
    (inner / "short").write_bytes(b"1234")
    model = onnx.load(path, load_external_data=False)
    places = {
        "../data": "outside",
        str(tmp_path / "data"): "outside",
        "link": "outside",
        "short": "cut short",
        "data": "Cannot open",
    }
    for location, message in places.items():
        for tensor in model.graph.initializer:
            next(
                entry for entry in tensor.external_data if entry.key == "location"
            ).value = location
        path.write_bytes(model.SerializeToString())
        assert message in predict_all(tmp_path, [path], PIXELS)[0].refusal


def test_a_pickle_is_refused_and_the_advice_works(tmp_path, monkeypatch):
    network, out = trained(narrow_vgg(False)), tmp_path / "m.safetensors"
    torch.save(network.state_dict(), tmp_path / "new.pt")
    (tmp_path / "old.safetensors").write_bytes(pickle.dumps([1, 2, 3]))
    assert (
        "never loaded"
        in rectifier("import", tmp_path / "old.safetensors", "--out", out, code=2).stderr
    )
    advice = rectifier("import", tmp_path / "new.pt", "--out", out, code=2).stderr
    monkeypatch.setattr("sys.argv", ["-c", str(tmp_path / "new.pt"), str(tmp_path / "w")])
    exec(advice.split('"')[1])
    rectifier("import", tmp_path / "w", "--size", SIDE, "--out", out)


def test_other_commands_point_at_import(tmp_path):
    save_file(narrow_vgg(False).state_dict(), tmp_path / "w.safetensors")
    for source in (
        tmp_path / "w.safetensors",
        parsed(tmp_path, PLAIN, **PLAIN_WEIGHTS),
        "hf:owner/name.tag",
    ):
        for words in (
            ["predict", source, tmp_path],
            ["export", source, "--out", tmp_path / "o.onnx"],
            ["inspect", source],
        ):
            assert "rectifier import" in rectifier(*words, code=2).stderr, words
