#!/usr/bin/env python3
"""Times the examples on a GPU beside hand-written CUDA, CUB and cuBLAS, all in one run.

Needs nvcc, PyTorch and CuPy, a GPU from sm_80 on with 40 GB, and 32 GB of host memory.
Every result is checked. The exit status is 1 if one is wrong or missing; a missed limit is only marked.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import common
from common import geometric_mean, ratio, shown


class Row(NamedTuple):
    name: str
    file: str
    kernel: str
    case: str
    # The group of gpu_peers.py that times its peers, and their name for the workload.
    group: str
    workload: str
    # The most that the automatic schedule may take, over the best peer. Rows without one stay out of the mean.
    limit: float | None


ROWS = [
    Row("copy", "copy", "copy", "full", "copy", "copy", 1.10),
    Row("transpose", "transpose", "transpose", "full", "transpose", "transpose", 1.10),
    Row("sum f32", "sum", "total", "full_f32", "sum f32", "sum f32", 1.10),
    Row("sum f64", "sum", "total", "full", "sum f64", "sum f64", 1.10),
    Row("sum i64", "sum", "total", "full_i64", "sum i64", "sum i64", 1.10),
    Row("scan", "prefix_sum", "prefix_sum", "full", "scan", "scan", 1.15),
    Row("volumerhs f64", "volumerhs", "volumerhs", "full", "volumerhs f64", "volumerhs f64", 1.10),
    Row("volumerhs f32", "volumerhs", "volumerhs", "full_f32", "volumerhs f32", "volumerhs f32", 1.10),
    Row("fdtd", "fdtd_pml", "fdtd_pml", "full", "fdtd", "fdtd", 1.15),
    Row("fem", "assemble", "assemble", "full", "fem", "fem", 1.30),
    Row("forward 7744", "banded", "forward_window", "full", "forward", "forward 7744", 1.35),
    Row("backward 7744", "banded", "backward_window", "full", "backward", "backward 7744", 1.35),
    Row("forward 484", "banded", "forward_window", "medium", "forward", "forward 484", 1.50),
    Row("backward 484", "banded", "backward_window", "medium", "backward", "backward 484", 1.50),
    Row("textbook forward 7744", "banded", "forward", "full", "forward", "forward 7744", None),
    Row("textbook backward 7744", "banded", "backward", "full", "backward", "backward 7744", None),
    Row("matmul f64", "matmul", "matmul", "full", "matmul f64", "matmul f64", None),
    Row("matmul f32", "matmul", "matmul", "full_f32", "matmul f32", "matmul f32", None),
]


def time_peers(rows):
    """In a process of their own, which gives the GPU's memory back when it ends."""
    groups = dict.fromkeys(row.group for row in rows)
    command = [sys.executable, common.HERE / "gpu_peers.py", *groups]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout)


def time_ours(loopglass, row, args, ceilings):
    """Times a copy of the example, which `tune` may write to. The ceilings are measured only until they are known."""
    with tempfile.TemporaryDirectory() as folder:
        file = shutil.copy(common.EXAMPLES / f"{row.file}.lg", folder)
        words = ["--kernel", row.kernel, "--case", row.case, "--on", "cuda"]
        tuned = None
        if args.tune:
            tune = [loopglass, "tune", file, *words, "--schedule", "auto", "--budget", args.tune, "--write"]
            tuned = subprocess.run(tune, stdout=subprocess.PIPE, text=True, check=False).stdout
        words += ["--no-ceilings"] if ceilings and row.kernel != "matmul" else []
        words += ["--no-verify"] if args.no_verify else []
        words += ["--schedule", "auto,tuned" if tuned else "auto"] if args.no_written else []
        measured, schedules = common.bench(loopglass, file, *words)
    ceilings.update({key: value for key, value in measured.items() if value})
    return {"schedules": schedules, "tuned_schedule": tuned}


def time_of(result, kind):
    """The time under `auto`, `tuned`, or the best of the `written` schedules."""
    times = {name: figures["ms"] for name, figures in result["schedules"].items()}
    if kind == "written":
        return min((ms for name, ms in times.items() if name not in ("auto", "tuned")), default=None)
    return times.get(kind)


def report(results):
    rows, ceilings = results["rows"], results["ceilings"]
    kinds = ["auto", "written"] + (["tuned"] if results["tune_budget"] else [])

    def over(row, kind):
        return ratio(time_of(row, kind), row["peer"] and row["peer"]["ms"])

    def cells(row):
        peer, auto = row["peer"] or {}, row["schedules"].get("auto", {})
        times = [f"{shown(time_of(row, kind), '.3f')} ({shown(over(row, kind))})" for kind in kinds]
        missed = row["limit"] and not (over(row, "auto") or float("inf")) <= row["limit"]
        share = ratio(ratio(auto.get("bytes"), auto.get("ms", 0) / 1e3), ceilings.get("bytes"))
        limit = shown(row["limit"]) + (" missed" if missed else "")
        return [row["name"], peer.get("variant", "-"), shown(peer.get("ms"), ".3f"), *times, limit, shown(share, ".0%")]

    devices = {figures["device"] for row in rows for figures in row["schedules"].values()}
    print(f"{', '.join(devices)}. Milliseconds, and in brackets the time over the best peer's.\n")
    if not results["peers_in_this_run"]:
        print("The peers' times are those of an earlier run.\n")
    if not results["verified"]:
        print("Loopglass's results were not checked.\n")
    titles = ["<workload", "<best peer", "peer", *kinds, "limit for auto", "auto: of peak bandwidth"]
    common.table(titles, map(cells, rows))
    limited = [row for row in rows if row["limit"]]
    means = (f"{kind} {shown(geometric_mean(over(row, kind) for row in limited), '.3f')}" for kind in kinds)
    print(f"Geometric mean over the {len(limited)} rows with a limit: {', '.join(means)}.")
    print(f"Peak bandwidth: {shown(ratio(ceilings.get('bytes'), 1e9), '.0f')} GB/s.\n")

    def product(row):
        peak = ceilings.get(row["name"][-3:] + "_flops")
        times = [row["peer"] and row["peer"]["ms"], *(time_of(row, kind) for kind in kinds)]
        rates = [ratio(2e3 * 4096**3, ms) for ms in times]
        shares = [f"{shown(ratio(rate, 1e12), '.1f')} ({shown(ratio(rate, peak), '.0%')})" for rate in rates]
        return [row["name"], shown(ratio(peak, 1e12), ".1f"), *shares]

    if products := [product(row) for row in rows if row["name"].startswith("matmul")]:
        print("TFLOP/s at 4096, and in brackets the share of the measured FMA ceiling.\n")
        common.table(["<workload", "FMA ceiling", "cuBLAS", *kinds], products)


def main():
    flags = common.parser(__doc__, "gpu")
    flags.add_argument("--tune", metavar="BUDGET", help="also tune the automatic schedule this long a row, such as 10s")
    flags.add_argument("--peers", type=Path, metavar="JSON", help="take the peers' times from an earlier run's results")
    flags.add_argument("--no-verify", action="store_true", help="do not check Loopglass's results")
    flags.add_argument("--no-written", action="store_true", help="leave out the examples' written schedules")
    args = flags.parse_args()
    loopglass, rows = common.binary(args), common.selected(ROWS, args)
    peers = json.loads(args.peers.read_text())["peers"] if args.peers else time_peers(rows)
    method = {"tune_budget": args.tune, "verified": not args.no_verify, "peers_in_this_run": not args.peers}
    results = {**method, "ceilings": {}, "rows": [], "peers": peers}
    for row in rows:
        began = time.monotonic()
        rivals = [peer for peer in peers if peer["workload"] == row.workload and peer["ok"]]
        best = min(rivals, key=lambda peer: peer["ms"], default=None)
        ours = time_ours(loopglass, row, args, results["ceilings"])
        times = ", ".join(f"{name} {own['ms']:.3f} ms" for name, own in ours["schedules"].items())
        peer = shown(best and best["ms"], ".3f")
        common.note(f"{row.name}: {times}; best peer {peer} ms (after {time.monotonic() - began:.0f} s)")
        results["rows"].append({"name": row.name, "limit": row.limit, "peer": best, **ours})
        common.save(args.out, results)
    report(results)
    return not (all(peer["ok"] for peer in peers) and all("auto" in row["schedules"] for row in results["rows"]))


if __name__ == "__main__":
    sys.exit(main())
