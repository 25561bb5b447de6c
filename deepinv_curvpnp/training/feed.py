"""Keeping a GPU fed: crops are cut ahead on threads, and degraded beside the network's own work."""

import os
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import torch
from torch import Tensor

from .data import Crops
from .folder import ImageFiles

_THREADS = 6  # enough to decode every crop's file anew; more only compete for the interpreter


def batches(crops: Crops, indices: Iterator[range], device: torch.device) -> Generator[dict[str, Tensor]]:
    """The crops of each range, stacked. Threads, unlike processes, need no main guard and share one cache of images."""

    def cut(numbers: range) -> dict[str, Tensor]:
        x = torch.stack([crops[number]["x"] for number in numbers])
        return {"x": x.pin_memory() if device.type == "cuda" else x}

    if device.type == "cpu":
        yield from map(cut, indices)
        return
    # The user's own dataset may not be safe to read from two threads.
    threads = min(_THREADS, os.cpu_count() or 1) if isinstance(crops.images, ImageFiles) else 1
    usual, ahead = torch.get_num_threads(), deque[Future[dict[str, Tensor]]]()
    torch.set_num_threads(1)  # or each thread would start a team of its own
    try:
        with ThreadPoolExecutor(threads, initializer=_use, initargs=(device,)) as pool:
            for numbers in indices:
                ahead.append(pool.submit(cut, numbers))
                if len(ahead) > threads:
                    yield ahead.popleft().result()
            yield from (batch.result() for batch in ahead)
    finally:
        torch.set_num_threads(usual)


def _use(device: torch.device) -> None:
    if device.type == "cuda":  # or pinning memory would open a context on the first GPU
        torch.cuda.set_device(device)


class SideStreams:
    """Runs a step's degradation off the network's stream, so that one which reads a value waits only for itself.

    Two streams take turns. Memory that one has handed to a step is then not reused before that step is over.
    """

    def __init__(self, device: torch.device) -> None:
        self.streams = [torch.cuda.Stream(device, priority=-1) for _ in range(2 * (device.type == "cuda"))]
        for stream in self.streams:
            stream.wait_stream(torch.cuda.current_stream(device))

    @contextmanager
    def next(self) -> Iterator[None]:
        """The block for one step's degradation."""
        if not self.streams:
            yield
            return
        self.streams.reverse()
        stream, previous = self.streams
        main = torch.cuda.current_stream(stream.device)
        previous.wait_stream(main)
        with torch.cuda.stream(stream):
            yield
        main.wait_stream(stream)
