"""Where the work runs, and in what precision."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import TypeVar

import torch
from accelerate import PartialState

from hintseg.errors import HintsegError

T = TypeVar("T")
U = TypeVar("U")


def pick(name: str | None = None) -> torch.device:
    """The device asked for, or else the best one here. Under a launcher, each process gets its own."""
    try:
        asked = torch.device(name) if name else None
        if asked:
            torch.zeros(1, device=asked)
    except (RuntimeError, AssertionError):
        raise HintsegError(f"There is no device {name!r} here. Use cpu, cuda, cuda:N or mps, or no --device.") from None
    on_cpu = asked.type == "cpu" if asked else not torch.accelerator.is_available()
    state = PartialState(cpu=on_cpu)
    return asked if asked and (on_cpu or state.num_processes == 1) else state.device


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def fast_precision(device: torch.device) -> AbstractContextManager[object]:
    """bfloat16 where the hardware computes in it, which about doubles the speed; float32 elsewhere."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def batch(device: torch.device) -> int:
    """Images per encoder call. A CPU is fastest with one."""
    return 8 if device.type == "cuda" else 1


def workers(device: torch.device, images: int) -> int:
    """How many of a job's images to work on at once. Cores waste less on an image each than sharing one."""
    return max(min(torch.get_num_threads(), images // 8, 8), 1) if device.type == "cpu" else 1


def side_by_side(work: Callable[[T], U], items: Iterable[T], workers: int) -> Iterator[U]:
    """`map`, in threads that share out PyTorch's own. It reads only a few items ahead."""
    if workers == 1:
        yield from map(work, items)
        return
    threads, coming = torch.get_num_threads(), deque[Future[U]]()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(max(threads // workers, 1),))
    try:
        for item in items:
            coming.append(pool.submit(work, item))
            if len(coming) > 4 * workers:
                yield coming.popleft().result()
        yield from (future.result() for future in coming)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def shrinking(work: Callable[[int], T], batch: int) -> T:
    """Call `work` with a batch size, and with half of it for as long as memory runs out."""
    while True:
        try:
            return work(batch)
        except torch.OutOfMemoryError:
            if batch == 1:
                raise HintsegError("One image does not fit in the GPU. Use a smaller size, or --device cpu.") from None
            batch //= 2


def seconds_for(operations: float, device: torch.device) -> float:
    """A rough time for so many floating-point operations of a network, from a brief test of the device."""
    matrix = torch.ones(1024, 1024, device=device)
    times = []
    for _ in range(4):
        start = time.perf_counter()
        with fast_precision(device):
            (matrix @ matrix)[0, 0].item()
        times.append(time.perf_counter() - start)
    return 2 * operations * min(times) / (2 * 1024**3)  # networks reach about half the speed of a bare product
