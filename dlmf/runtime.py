"""Devices, threads, seeds, memory and environment variables. Nothing here runs on import."""

import logging
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from dlmf.errors import DlmfError

log = logging.getLogger(__name__)

OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|ALLOC_FAILED")


def _gpu_fault(index: int) -> str | None:
    """Why this build of torch cannot compute on a GPU that the driver lists, if it cannot."""
    with warnings.catch_warnings(action="ignore"):
        if not torch.cuda.is_available():
            return f"the NVIDIA driver is too old for torch {torch.__version__}"
        major, minor = torch.cuda.get_device_capability(index)
        built = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    # Machine code (sm) runs on later GPUs of its own generation, and PTX (compute) on all later ones.
    fits = (
        int(n) <= 10 * major + minor and (kind == "compute" or int(n) // 10 == major) for kind, n in built
    )
    if built and not any(fits):
        return f"torch {torch.__version__} has no kernels for this GPU (sm_{major}{minor})"
    return None


def usable_gpus() -> list[torch.device]:
    return [torch.device("cuda", n) for n in range(torch.cuda.device_count()) if not _gpu_fault(n)]


def _describe_gpu_fault(index: int) -> str:
    return (
        f"{_gpu_fault(index)}; pytorch.org lists a build for each CUDA version, and older drivers and GPUs "
        "need the one for CUDA 12.6"
    )


@cache
def _warn_once(message: str) -> None:
    log.warning("%s", message)


def choose_device(name: str) -> torch.device:
    """`auto` is the first GPU that torch can use, or else the CPU."""
    if name == "cpu":
        return torch.device("cpu")
    listed, usable = [f"cuda:{n}" for n in range(torch.cuda.device_count())], usable_gpus()
    if name in ("auto", "cuda") and usable:
        return usable[0]
    if name == "auto":
        if listed:
            _warn_once(f"Using the CPU, because {_describe_gpu_fault(0)}")
        return torch.device("cpu")
    if (chosen := "cuda:0" if name == "cuda" else name) not in listed:
        raise DlmfError(f"no device {name!r} here; choose from {', '.join(['auto', 'cpu', *listed])}")
    if torch.device(chosen) not in usable:
        raise DlmfError(f"cannot use {chosen}: {_describe_gpu_fault(listed.index(chosen))}")
    return torch.device(chosen)


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def reproducible_torch(threads: int) -> Iterator[None]:
    """Fix what changes the order and precision of sums, and afterwards give the caller's settings back."""
    reuse_freed_memory()
    cudnn = torch.backends.cudnn
    flags = cudnn.deterministic, cudnn.allow_tf32
    cudnn.deterministic, cudnn.allow_tf32 = True, False
    try:
        # On a GPU, the other kernels for masked attention add up its gradient in no fixed order.
        attention = sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.MATH])
        with using_threads(threads), torch.random.fork_rng(devices=[]), attention:
            yield
    finally:
        cudnn.deterministic, cudnn.allow_tf32 = flags


def epoch_seeds(seed: int, epoch: int) -> list[int]:
    """The seeds of an epoch's dropout and of its batch order. So a resumed run needs no saved generator."""
    return np.random.SeedSequence([seed, epoch]).generate_state(2).tolist()


@cache
def reuse_freed_memory() -> None:
    """Once glibc has freed a block this large, it keeps smaller ones for reuse.

    Until then it gives each step's tensors back to the system, and the next step pays for fresh pages.
    """
    torch.empty(30 * 2**20, dtype=torch.uint8)


def limit_kernel_caches() -> None:
    """Call before torch computes anything, since it reads these once.

    On the CPU, torch keeps kernels and buffers for its last 1,024 shapes. Shared rows give almost every batch
    a new shape, so fine-tuning would grow by gigabytes.
    """
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "64")


def allow_many_streams() -> None:
    """Call before CUDA starts. With its default of 8 queues, many streams wait behind each other."""
    os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and bool(OUT_OF_MEMORY.search(str(error)))
