"""What is timed, and the ways in which a rival can be set up for it."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

AVX2_ONLY = {
    "RECTIFIER_MAX_ISA": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    # The compiler's cache does not tell vector widths apart, and mixing them crashes its code.
    "TORCHINDUCTOR_CACHE_DIR": str(ROOT / ".deps" / "inductor-avx2"),
}

# All but the default keep freed pages, which spares a step its page faults.
ALLOCATORS = {
    "default": {},
    "glibc-keep": {
        "GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"
        ":glibc.malloc.hugetlb=1"
    },
    "tcmalloc": {"LD_PRELOAD": f"{sys.prefix}/lib/libtcmalloc_minimal.so"},
    "jemalloc": {
        "LD_PRELOAD": f"{sys.prefix}/lib/libjemalloc.so",
        "MALLOC_CONF": "oversize_threshold:0,dirty_decay_ms:-1,muzzy_decay_ms:-1,thp:always",
    },
}


@dataclass(frozen=True)
class Row:
    """One line of the table. `precision` is Rectifier's; "fp32" binds the rival too."""

    network: str
    mode: str
    batch: int
    size: int = 224
    precision: str = "mixed"
    avx2: bool = False
    threads: int = len(os.sched_getaffinity(0))

    def __str__(self) -> str:
        notes = [f"{self.mode} {self.network}", f"batch {self.batch}"]
        notes += [f"{self.size} px"] * (self.size != 224)
        notes += ["fp32"] * (self.precision == "fp32") + ["AVX2"] * self.avx2
        return ", ".join(notes)

    def environment(self) -> dict[str, str]:
        return {**os.environ, **(AVX2_ONLY if self.avx2 else {})}

    def allows_bf16(self) -> bool:
        """Without the processor's help, bf16 is many times slower than fp32."""
        features = set(Path("/proc/cpuinfo").read_text().split())
        native = not features.isdisjoint({"avx512_bf16", "amx_bf16", "bf16"})
        return native and self.precision != "fp32" and not self.avx2


@dataclass(frozen=True)
class Setting:
    engine: str
    precision: str
    # "none"; "lrn" or "pointwise" (LRN and activations) alone; or "whole", frozen in inference.
    compiled: str = "none"
    allocator: str = "default"
    layout: str = "channels-last"

    def __str__(self) -> str:
        if self.engine != "PyTorch":
            return f"{self.engine} {self.precision}"
        form = "eager" if self.compiled == "none" else f"{self.compiled} compiled"
        return f"PyTorch {self.precision}, {form}, {self.allocator}, {self.layout}"


def has_lrn(row: Row) -> bool:
    return row.network in ("alexnet", "alexnet-conv6")


def untuned_pytorch(row: Row) -> Setting:
    """The best that is known without timing anything on this machine."""
    compiled = "pointwise" if row.mode == "train" else "whole"
    return Setting("PyTorch", "bf16" if row.allows_bf16() else "fp32", compiled, "tcmalloc")


def pytorch_choices(row: Row) -> dict[str, list[str]]:
    """The values that tuning tries for each field of Setting."""
    partly = ["pointwise", *["lrn"] * has_lrn(row)] if row.mode == "train" else []
    return {
        "compiled": ["none", *partly, "whole"],
        "allocator": list(ALLOCATORS),
        "precision": precisions(row),
        "layout": ["channels-last", "channels-first"],
    }


def precisions(row: Row) -> list[str]:
    return ["bf16", "fp32"] if row.allows_bf16() else ["fp32"]


def inference_engines(row: Row) -> list[Setting]:
    """The rivals besides PyTorch. ONNX Runtime has no bf16 convolution on the CPU."""
    openvino = [Setting("OpenVINO", precision) for precision in precisions(row)]
    return [Setting("ONNX Runtime", "fp32"), *openvino]
