"""PyTorch's DistributedDataParallel on Gloo, as a worker of two processes. See worker.py."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.settings import Row, Setting
from bench.worker import serve, take_stdout

RANKS = 2


def main() -> None:
    answers = take_stdout()
    row, setting = Row(**json.loads(sys.argv[1])), Setting(**json.loads(sys.argv[2]))
    folder = TemporaryDirectory()
    rank = 0 if os.fork() else 1
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"

    # PyTorch's threads must not exist before the fork.
    from torch import distributed, nn
    from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook

    from bench.torch_steps import pytorch_step

    def wrap(network: nn.Module) -> nn.Module:
        shared = nn.parallel.DistributedDataParallel(
            network, gradient_as_bucket_view=True, static_graph=True
        )
        if setting.engine.endswith("bf16 gradients"):
            shared.register_comm_hook(None, bf16_compress_hook)
        return shared

    store = distributed.FileStore(str(Path(folder.name) / "store"), RANKS)
    distributed.init_process_group("gloo", store=store, rank=rank, world_size=RANKS)
    own_step = pytorch_step(replace(row, batch=row.batch // RANKS), setting, wrap)

    def step() -> None:
        distributed.barrier()  # the second rank sleeps here between rounds
        own_step()

    if rank == 0:
        serve(step, row.batch, answers)
        return
    try:
        while True:
            step()
    except RuntimeError:  # the first rank has gone
        folder.cleanup()


if __name__ == "__main__":
    main()
