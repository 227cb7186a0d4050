"""Dropout on torch's DTensor, in real processes that meet on the loopback interface."""

import multiprocessing
import os
import sys
import tempfile
from contextlib import suppress
from math import prod
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from torch import distributed
from torch.distributed.tensor import DeviceMesh, Replicate, Shard, distribute_tensor

from dropcheck.adapter import Array
from dropcheck.ranks import Sharding

_WORLD = 4
_MESHES: tuple[tuple[int, ...], ...] = (2,), (3,), (4,), (2, 2)


class Rank:
    """What one process does. Every rank gets every request."""

    def __init__(self, rank: int, meeting_file: str) -> None:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        torch.set_num_threads(1)
        store = distributed.FileStore(meeting_file, _WORLD)
        distributed.init_process_group("gloo", store=store, rank=rank, world_size=_WORLD)
        self._meshes = {
            shape: DeviceMesh("cpu", torch.arange(prod(shape)).reshape(shape)) for shape in _MESHES
        }
        distributed.barrier()

    def seed(self, seed: int) -> None:
        """DTensor asks for the same seed on every rank, and is to tell the shards apart itself."""
        torch.manual_seed(seed)

    def dropout(self, x: Array, p: float, sharding: Sharding) -> Any:
        mesh = self._meshes[sharding.mesh]
        if mesh.get_coordinate() is None:
            return None
        placements = [Replicate() if axis is None else Shard(axis) for axis in sharding.splits]
        spread = distribute_tensor(torch.from_numpy(x), mesh, placements, src_data_rank=None)
        return torch.nn.functional.dropout(spread, p).to_local().numpy()


def _serve(number: int, meeting_file: str, pipe: Connection) -> None:
    rank = Rank(number, meeting_file)
    pipe.send(None)
    with suppress(EOFError):
        while True:
            method, *arguments = pipe.recv()
            try:
                pipe.send(getattr(rank, method)(*arguments))
            except Exception as error:
                pipe.send(RuntimeError(f"rank {number} raised {error!r}"))


class DTensor:
    known_issues = Path(__file__).with_name("known_issues.toml")

    def __init__(self) -> None:
        self.traits = {"framework": "torch", "version": torch.__version__}
        self._pipes: list[Connection] = []

    def seed(self, seed: int) -> None:
        self._on_every_rank("seed", seed)

    def forward_parallel(self, x: Array, p: float, sharding: Sharding) -> list[Array] | str:
        if sharding.mesh not in _MESHES:
            return f"The adapter starts {_WORLD} ranks, and has no mesh of shape {sharding.mesh}."
        return self._on_every_rank("dropout", x, p, sharding)[: len(sharding.ranks)]

    def _on_every_rank(self, *request: object) -> list[Any]:
        if not self._pipes:
            self._start()
        for pipe in self._pipes:
            pipe.send(request)
        replies = [pipe.recv() for pipe in self._pipes]
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
        return replies

    def _start(self) -> None:
        # Forked from one new process, so that torch is imported once rather than for each rank.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__])
        with tempfile.TemporaryDirectory() as folder:
            for number in range(_WORLD):
                ours, theirs = context.Pipe()
                arguments = number, f"{folder}/store", theirs
                context.Process(target=_serve, args=arguments, daemon=True).start()
                theirs.close()
                self._pipes.append(ours)
            for pipe in self._pipes:
                pipe.recv()
