#!/usr/bin/env python3
"""Times the examples on all cores beside the same loops under gcc with OpenMP and under Numba, all in one run.

Needs gcc, NumPy, Numba and 8 GB of memory. Each peer is checked at a small size against reference.py, and Loopglass at
the timed size by `bench` itself. The exit status is 1 if a result is wrong or missing.
"""

import ctypes
import functools
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import common
import numba
import numba_peers
import numpy as np
import reference as ref
from common import geometric_mean, ratio, shown

GCC = ["gcc", "-O3", "-march=native", "-fopenmp"]
BUILD = tempfile.TemporaryDirectory(prefix="loopglass-peers")
rng = np.random.default_rng(0)


# Each of these gives a peer's arguments for one size, outputs first, and a function that gives the right outputs.


def copy(n):
    x = ref.vector_inputs(rng, n)
    return [np.empty_like(x), x, n], lambda: [x]


def transpose(n):
    A = ref.matrix_inputs(rng, n, n)
    return [np.empty_like(A), A, n, n], lambda: [ref.transpose(A)]


def total(dtype, n):
    x = ref.vector_inputs(rng, n, dtype)
    return [np.empty(1, dtype), x, n], lambda: [[ref.total(x)]]


def scan(n):
    x = ref.vector_inputs(rng, n, np.int64)
    return [np.empty_like(x), x, n], lambda: [ref.prefix_sum(x)]


def volumerhs(dtype, ne):
    arrays = ref.volumerhs_inputs(rng, ne, dtype)
    return [*arrays, ne], lambda: [ref.volumerhs(*arrays)]


def fdtd(n):
    B, E, *psi, tab = arrays = ref.fdtd_inputs(rng, n)
    return [B, *psi, E, tab, n, ref.FDTD_DT, ref.FDTD_H], lambda: ref.fdtd(*arrays)


def fem(n):
    X, w, gmap, dmap = ref.fem_inputs(rng, n)
    return [np.empty_like(w), X, w, gmap, dmap, len(gmap), len(w)], lambda: [ref.fem(X, w, gmap, dmap)]


def forward(nh):
    b, L, _ = ref.banded_inputs(rng, nh)
    return [b, L, nh, b.shape[1]], lambda: [ref.banded_forward(b, L)]


def backward(nh):
    b, _, U = ref.banded_inputs(rng, nh)
    return [b, U, nh, b.shape[1]], lambda: [ref.banded_backward(b, U)]


def matmul(n):
    A, B = rng.random((2, n, n))
    return [np.empty_like(A), A, B, n, n, n], lambda: [A @ B]


class Row(NamedTuple):
    name: str
    # The example's file, kernel and case, and the sizes that are set to `size`.
    example: str
    peer: str
    arguments: Callable
    size: int
    in_mean: bool = True


partial = functools.partial
ROWS = [
    Row("copy", "copy copy full n", "copy", copy, 2**27),
    Row("transpose", "transpose transpose full m n", "transpose", transpose, 8192),
    Row("sum f32", "sum total full_f32 n", "total", partial(total, np.float32), 2**27),
    Row("sum f64", "sum total full n", "total", partial(total, np.float64), 2**27),
    Row("sum i64", "sum total full_i64 n", "total_i64", partial(total, np.int64), 2**27),
    Row("scan", "prefix_sum prefix_sum full n", "prefix_sum", scan, 2**26),
    Row("volumerhs f64", "volumerhs volumerhs full ne", "volumerhs", partial(volumerhs, np.float64), 40000),
    Row("volumerhs f32", "volumerhs volumerhs full_f32 ne", "volumerhs", partial(volumerhs, np.float32), 40000),
    Row("fdtd", "fdtd_pml fdtd_pml full N", "fdtd", fdtd, 320),
    Row("fem", "assemble assemble full n", "assemble", fem, 3072),
    Row("forward", "banded forward_window full H", "forward_window", forward, 968),
    Row("backward", "banded backward_window full H", "backward_window", backward, 968),
    Row("textbook forward", "banded forward full H", "forward", forward, 968, in_mean=False),
    Row("textbook backward", "banded backward full H", "backward", backward, 968, in_mean=False),
    Row("matmul f64", "matmul matmul full m p n", "matmul", matmul, 1000, in_mean=False),
]
SMALL = 37


@functools.cache
def library(ctype):
    path = Path(BUILD.name) / f"{ctype}.so"
    subprocess.run([*GCC, f"-DT={ctype}", "-shared", "-fPIC", common.HERE / "cpu_peers.c", "-o", path], check=True)
    return ctypes.CDLL(str(path))


def with_gcc(name, *arguments):
    def raw(value):
        if isinstance(value, np.ndarray):
            return ctypes.c_void_p(value.ctypes.data)
        return ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int64(value)

    getattr(library("float" if arguments[0].dtype == np.float32 else "double"), name)(*map(raw, arguments))


def with_numba(name, *arguments):
    getattr(numba_peers, name)(*arguments)


def is_right(row, call):
    arguments, right = row.arguments(SMALL)
    wanted = right()
    call(row.peer, *arguments)
    tolerance = 1e-5 if arguments[0].dtype == np.float32 else 1e-12
    return all(ref.relative_error(got, want) <= tolerance for got, want in zip(arguments, wanted, strict=False))


def median_ms(go):
    """As `loopglass bench` times: after a warm-up, 21 runs of a short call, 5 of a long one or 3 of a very long one."""

    def once():
        start = time.perf_counter()
        go()
        return time.perf_counter() - start

    go()
    first = once()
    return 1e3 * statistics.median(once() for _ in range(21 if first < 0.02 else 5 if first < 2 else 3))


def measure(loopglass, row, ceilings):
    arguments = row.arguments(row.size)[0]
    peers = {
        name: median_ms(partial(call, row.peer, *arguments)) if is_right(row, call) else None
        for name, call in (("gcc", with_gcc), ("numba", with_numba))
    }
    arguments.clear()
    file, kernel, case, *sizes = row.example.split()
    words = ["--kernel", kernel, "--case", case, "--schedule", "auto", "--on", "cpu", "--warm"]
    words += [f"{size}={row.size}" for size in sizes] + (["--no-ceilings"] if ceilings else [])
    measured, schedules = common.bench(loopglass, common.EXAMPLES / f"{file}.lg", *words)
    ceilings.update({key: value for key, value in measured.items() if value})
    size = " ".join([" = ".join(sizes), "=", str(row.size)])
    return {"name": row.name, "size": size, "in_mean": row.in_mean, **peers, "auto": schedules.get("auto", {})}


def report(results):
    rows, peak = results["rows"], results["ceilings"].get("bytes")

    def speedup(row):
        return ratio(min(filter(None, (row["gcc"], row["numba"])), default=None), row["auto"].get("ms"))

    def cells(row):
        auto = row["auto"]
        share = ratio(ratio(auto.get("bytes"), auto.get("ms", 0) / 1e3), peak)
        times = (shown(ms, ".1f") for ms in (row["gcc"], row["numba"], auto.get("ms")))
        return [row["name"], row["size"], *times, shown(speedup(row)), shown(share, ".0%")]

    devices = {row["auto"]["device"] for row in rows if row["auto"]}
    print(f"{', '.join(devices)}; {results['gcc']}; Numba {results['numba']}. Times in milliseconds.\n")
    titles = ["<workload", "<size", "gcc", "Numba", "Loopglass", "speed over the better peer", "of peak bandwidth"]
    common.table(titles, map(cells, rows))
    counted = [row for row in rows if row["in_mean"]]
    mean = shown(geometric_mean(map(speedup, counted)))
    print(f"Geometric mean over {len(counted)} rows, without the textbook solves and matmul: {mean}.")
    print(f"Peak bandwidth: {shown(ratio(peak, 1e9), '.1f')} GB/s.")


def main():
    args = common.parser(__doc__, "cpu").parse_args()
    loopglass = common.binary(args)
    version = subprocess.run(["gcc", "-dumpfullversion"], stdout=subprocess.PIPE, text=True, check=True).stdout.strip()
    results = {"gcc": " ".join(["gcc", version, *GCC[1:]]), "numba": numba.__version__, "ceilings": {}, "rows": []}
    for row in common.selected(ROWS, args):
        common.note(row.name)
        results["rows"].append(measure(loopglass, row, results["ceilings"]))
        common.save(args.out, results)
    report(results)
    return not all(row["gcc"] and row["numba"] and row["auto"] for row in results["rows"])


if __name__ == "__main__":
    sys.exit(main())
