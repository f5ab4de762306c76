"""Keeps a TorchPeer in a process of its own, so that many can be made and compiled at once."""

import multiprocessing
from concurrent.futures import Future, ProcessPoolExecutor
from functools import cache
from typing import Any

from tools.torch_peer import TorchPeer

peer_of = cache(TorchPeer)


def call(name: str, batch: int, method: str, *arguments: object) -> Any:
    return getattr(peer_of(name, batch), method)(*arguments)


class PeerProcess:
    def __init__(self, name: str, batch: int) -> None:
        self.name, self.batch = name, batch
        self.process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def start(self, method: str, *arguments: object) -> Future[Any]:
        return self.process.submit(call, self.name, self.batch, method, *arguments)

    def ask(self, method: str, *arguments: object) -> Any:
        return self.start(method, *arguments).result()
