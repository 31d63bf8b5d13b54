"""A small, valid file of every kind that Rectifier reads, for fuzzing and for damaging."""

import gzip
import io
import json
import random
import struct
import tarfile
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import safetensors.numpy

from bench.sandbox import Sandbox, picture
from bench.search.program import IndexFile
from bench.settings import ROOT

PART = b"\n--part--\n"
FIXTURES = ROOT / "tests/data/fixtures"

EVERY_LAYER = """size = "9x8"
layers = [
  { type = "conv", channels = 2, kernel = 3, pad = 1, activation = "leaky-relu" },
  { type = "lrn", size = 3, groups = 2 },
  { type = "avg-pool", size = 3, stride = 2, pad = 1, round_up = true, counts_pad = true },
  { type = "residual", layers = [{ type = "conv", channels = 2, kernel = 1, norm = true }] },
  { type = "local", channels = 2, kernel = 2, stride = 2, activation = "tanh" },
  { type = "spp", levels = [2, 1] },
  { type = "fc", units = 3, activation = "prelu", dropout = 0.1 },
  { type = "classifier" },
]"""
PLAIN = """size = 4
layers = [
  { type = "conv", channels = 2, kernel = 3 },
  { type = "max-pool", size = 2 },
  { type = "classifier" },
]"""

# What PyTorch's exporter writes around the layers.
PLUMBING = """<ir_version: 8, opset_import: ["" : 17]>
net (float[N, 1, 4, 4] x) => (float[N, 2] y)
<float[2, 1, 1, 1] w = {1, 2}, float[2, 2] m = {1, 2, 3, 4}, float[1] half = {0.5},
 int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}, int64[1] zero = {0}, int64[1] one = {1},
 int64[1] rest = {-1}, int64 first = {0}, int64[1] two = {2}>
{
  a = Div(x, half)
  b = Pad(a, pads)
  c = Conv<strides = [2, 2], auto_pad = "VALID">(b, w)
  d = Sigmoid(c)
  e = Sum(c, d)
  f = MaxPool<kernel_shape = [2, 2], ceil_mode = 1>(e)
  g = ReduceMean<axes = [2, 3]>(f)
  sizes = Shape(g)
  count = Gather(sizes, first)
  listed = Unsqueeze(count, zero)
  again = Slice(sizes, zero, one)
  product = Mul(listed, again)
  flat = Concat<axis = 0>(product, rest)
  h = Reshape(g, flat)
  turned = Transpose(m)
  i = MatMul(h, turned)
  bias = ConstantOfShape(two)
  wide = Expand(half, two)
  both = Add(bias, wide)
  cast = Cast<to = 1>(both)
  j = Sub(i, cast)
  k = Squeeze(j)
  l = Identity(k)
  y = Softmax(l)
}"""


def tar_of(files: Mapping[str, bytes]) -> bytes:
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for name, contents in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(contents)
            tar.addfile(member, io.BytesIO(contents))
        end = tar.offset + 1024
    return file.getvalue()[:end]


def zip_of(files: Mapping[str, bytes], method: int = zipfile.ZIP_DEFLATED) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, contents in files.items():
            archive.writestr(zipfile.ZipInfo(name), contents, method)
    return file.getvalue()


def idx_of(shape: tuple[int, ...], values: bytes) -> bytes:
    return struct.pack(f">xxBB{len(shape)}I", 8, len(shape), *shape) + values


def in_parts(tensors: bytes) -> bytes:
    """A safetensors file as its header and its data."""
    end = 8 + int.from_bytes(tensors[:8], "little")
    return tensors[8:end] + PART + tensors[end:]


def make_files(box: Sandbox) -> None:
    """data/, and from it the runs plain/ and every/, their ONNX files and data.index."""
    box.classes("data", {"a": 4, "b": 4}, side=4)
    for name, network in {"plain": PLAIN, "every": EVERY_LAYER}.items():
        box.write(f"{name}.toml", network)
        options = ("--epochs", 1, "--set", "normalise=mean-image", "--device", "cpu")
        box.succeed("train", "data", "--model", f"{name}.toml", *options, "--out", name)
        box.succeed("export", name, "--out", f"{name}.onnx")
    box.succeed("index", "plain", "data", "--bits", 28, "--out", "data.index")


def thin_index(path: Path) -> bytes:
    """With one hidden unit in its encoder, whose weights would take most mutations. The checksums
    are left to the fuzzer's harness."""
    index = IndexFile(path)
    parts = {name: part.tobytes() for name, part in index.parts.items()}
    weights = index.width * (1 + index.axes) + (index.axes + 1) * (index.bits + 1) + 2 * index.bits
    parts["encoder"] = bytes(4 * weights)
    file = bytearray(path.read_bytes()[:208])
    struct.pack_into("<Q", file, 48, 1)
    struct.pack_into("<7Q", file, 88, *map(len, parts.values()))
    for part in parts.values():
        file += bytes(-len(file) % 64) + part
    return bytes(file)


def state_dicts() -> list[bytes]:
    def norm(name: str) -> dict[str, tuple[int, ...]]:
        return {
            f"{name}.{part}": (1,) for part in ("weight", "bias", "running_mean", "running_var")
        }

    resnet: dict[str, tuple[int, ...]]
    resnet = {"conv1.weight": (1, 3, 7, 7), "layer1.0.conv1.weight": (1, 1, 3, 3)}
    resnet |= norm("bn1") | norm("layer1.0.bn1") | {"fc.weight": (2, 1), "fc.bias": (2,)}
    vgg: dict[str, tuple[int, ...]] = {"features.0.weight": (1, 3, 3, 3), "features.0.bias": (1,)}
    vgg |= {"head.fc.weight": (2, 4), "head.fc.bias": (2,)}
    sizes = {"input_size": [3, 4, 4], "crop_pct": 0.9, "mean": [0.5] * 3, "std": [0.2] * 3}
    config = json.dumps({"architecture": "vgg11", "label_names": ["a", "b"], **sizes}).encode()
    files = [
        safetensors.numpy.save({name: np.ones(shape, "f2") for name, shape in shapes.items()})
        for shapes in (resnet, vgg)
    ]
    return [in_parts(files[0]), in_parts(files[1]) + PART + config]


def rewired(graph: bytes, chance: random.Random) -> bytes:
    """A change that keeps the file well formed, which changes of single bytes seldom do."""
    model = onnx.load_from_string(graph)
    nodes = model.graph.node
    node, other = chance.choice(nodes), chance.choice(nodes)
    names = [name for each in nodes for name in each.input]
    match chance.randrange(4):
        case 0:
            node.op_type = other.op_type
        case 1:
            node.input[chance.randrange(len(node.input))] = chance.choice(names)
        case 2:
            node.input.append(chance.choice(names))
        case _:
            tensor = chance.choice(model.graph.initializer)
            tensor.dims.insert(0, chance.choice([0, 1]))
            if tensor.dims[0] == 0:
                for values in ("raw_data", "float_data", "int64_data"):
                    tensor.ClearField(values)
    return bytes(model.SerializeToString())


def seeds(box: Sandbox) -> dict[str, list[bytes]]:
    """By reader, in the forms that tests/fuzz/readers.cpp takes. Needs make_files()."""

    def read(*paths: Path | str) -> list[bytes]:
        return [(box.folder / path).read_bytes() for path in paths]

    pets = {"a/1.ppm": picture(1, 2, 2), "b/1.ppm": picture(2, 2, 2)}
    listed = pets | {"train.csv": b"id,label\na/1.ppm,x\nb/1.ppm,y\n"}
    ilsvrc = {f"n0{n}000000/{n}.JPEG": pets["a/1.ppm"] for n in (1, 2)}
    ilsvrc |= {"ILSVRC2012_val_1.JPEG": b"", "LOC_val_solution.csv": b"val_1,n01000000 5\n"}
    graphs = read("plain.onnx", "every.onnx")
    graphs.append(onnx.parser.parse_model(PLUMBING).SerializeToString())
    chance = random.Random(0)
    images = [path for path in FIXTURES.glob("*/*") if path.suffix not in {".heic", ".avif"}]
    return {
        "model": [
            in_parts(file) for file in read("plain/last.safetensors", "every/best.safetensors")
        ],
        "network": read("every.toml", *sorted((ROOT / "models").glob("*.toml"))),
        "weights": state_dicts(),
        "onnx": graphs + [rewired(chance.choice(graphs), chance) for _ in range(1500)],
        "classes": [b"a\r\nb b\n", b'{"0": ["n", "a"], "1": "b"}', b'id;name\n0;"a;b"\n1;cd\n'],
        "index": [thin_index(box / "data.index")],
        "cache": [bytes(700)],
        "archive": [
            *read(FIXTURES / "zip64.zip", FIXTURES / "pax.tar.xz"),
            *(zip_of(files, zipfile.ZIP_STORED) for files in (pets, listed, ilsvrc)),
            zip_of({"in.tgz": gzip.compress(tar_of(pets), mtime=0)}),
            tar_of(pets),
        ],
        "records": [
            idx_of((2, 2, 2), bytes(8)) + PART + idx_of((2,), b"\0\1"),
            idx_of((2, 1, 2, 3), bytes(12)) + PART + idx_of((2,), b"\0\1"),
            PART * 2 + bytes(3073) + b"\1" * 3073 + PART + b"plane\ncar\n",
        ],
        "list": [
            b'\xef\xbb\xbfPets;;\r\npath;label;split\r\n"a/0.ppm";x;train\r\nb\\1.ppm;y;val\r\n',
            b"a/0.ppm tabby cat\n./b/1.ppm dog\n# end\n",
            b",id,kind\n0,a/0.ppm,#N/A\n1,a/1.ppm,x\n2,b/1.ppm,x\xc2\xa0y\nTotal,3,\n",
        ],
        "split": read("plain/split.csv"),
        "devkit": read(FIXTURES / "meta.mat"),
        "image": read(*sorted(images)),
    }
