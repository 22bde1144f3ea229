"""Builds, launches, checks and times the hand-written CUDA kernels of handwritten/."""

import ctypes
import functools
import itertools
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cupy
import numpy as np
import torch

SOURCES = Path(__file__).resolve().parent / "handwritten"
BUILD = tempfile.TemporaryDirectory(prefix="loopglass-peers")
F32, F64, I64 = torch.float32, torch.float64, torch.int64
ROWS = []


def cdiv(a, b):
    return -(-a // b)


def dev(*arrays):
    return [torch.from_numpy(np.ascontiguousarray(a)).cuda() for a in arrays]


def uniform(lo, hi, shape, dtype):
    return torch.empty(shape, dtype=dtype, device="cuda").uniform_(lo, hi)


def error(out, want):
    if out.dtype == I64:
        return 0.0 if torch.equal(out, want) else float("inf")
    return (torch.linalg.vector_norm(out.double() - want) / torch.linalg.vector_norm(want.double())).item()


@functools.cache
def built(source):
    """The cubin of a file in handwritten/, or for the CUB peers their shared library."""
    major, minor = torch.cuda.get_device_capability()
    kind = ["-shared", "-Xcompiler", "-fPIC"] if source == "cub_peer" else ["-cubin"]
    target = Path(BUILD.name) / (source + (".so" if source == "cub_peer" else ".cubin"))
    subprocess.run(
        ["nvcc", "-std=c++17", "-O3", f"-arch=sm_{major}{minor}", *kind, SOURCES / f"{source}.cu", "-o", target],
        check=True,
    )
    return str(target)


def build_all(sources):
    """Compiles these sources at once, so that no compiler runs while a kernel is timed."""
    torch.cuda.init()
    with ThreadPoolExecutor() as pool:
        list(pool.map(built, sources))


@functools.cache
def module(source):
    return cupy.RawModule(path=built(source))


def kernel(source, name):
    return module(source).get_function(name)


def launch(k, grid, block, *args, shared=0):
    """A closure that launches k. Python ints are passed as int32."""
    grid, block = (v if isinstance(v, tuple) else (v,) for v in (grid, block))
    raw = tuple(np.uint64(a.data_ptr()) if torch.is_tensor(a) else np.int32(a) if type(a) is int else a for a in args)
    if shared:
        k.max_dynamic_shared_size_bytes = shared

    def go(keep=args):
        k(grid, block, raw, shared_mem=shared)

    go.resources = {"regs": k.num_regs, "stack": k.local_size_bytes, "shared": k.shared_size_bytes + shared}
    return go


def chain(*steps):
    def go():
        for s in steps:
            s()

    go.resources = getattr(steps[-1], "resources", {})
    return go


def c_call(name, *args):
    f = getattr(ctypes.CDLL(built("cub_peer")), name)
    raw = [ctypes.c_void_p(a.data_ptr()) if torch.is_tensor(a) else ctypes.c_longlong(a) for a in args]

    def go(keep=args):
        assert f(*raw) == 0

    return go


def timed(go):
    """Median, fastest and slowest of up to 21 back-to-back runs, in ms, by device events."""
    go()
    torch.cuda.synchronize()
    t = time.perf_counter()
    go()
    torch.cuda.synchronize()
    reps = 21 if time.perf_counter() - t < 0.02 else 5
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(reps + 1)]
    time.sleep(0.1)  # every variant starts from a rested card
    torch.cuda._sleep(4_000_000)  # lets the host queue launches ahead of the device
    go()
    for m in marks[:-1]:
        m.record()
        go()
    marks[-1].record()
    torch.cuda.synchronize()
    ms = [a.elapsed_time(b) for a, b in itertools.pairwise(marks)]
    return statistics.median(ms), min(ms), max(ms)


def report(work, name, go, errors=(), tol=0):
    ms, lo, hi = timed(go)
    ok = all(e <= tol for e in errors)
    ROWS.append(
        {
            "workload": work,
            "variant": name,
            "ms": ms,
            "min_ms": lo,
            "max_ms": hi,
            "ok": ok,
            **getattr(go, "resources", {}),
        }
    )
    print(f"{work}, {name}: {ms:.4f} ms", "" if ok else f"WRONG {errors}", file=sys.stderr, flush=True)


def compare(work, variants, cases, tol=0):
    """variants: name -> f(*arrays) giving a closure. A case is (arrays, wanted), where the leading
    arrays are the outputs, at their initial (or poisoned) values. The last case is timed."""
    for name, make in variants.items():
        errors = []
        for arrays, wanted in cases:
            outs = [a.clone() for a in arrays[: len(wanted)]]
            go = make(*outs, *arrays[len(wanted) :])
            got = go()
            errors += [error(o, w) for o, w in zip([got] if torch.is_tensor(got) else outs, wanted, strict=True)]
            del got
        report(work, name, go, errors, tol)


def poison(shape, dtype):
    return torch.full(shape, -1 if dtype == I64 else float("nan"), dtype=dtype, device="cuda")
