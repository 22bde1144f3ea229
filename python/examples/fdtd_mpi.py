"""A pulse in a cube with absorbing faces, stepped by FDTD on slabs that exchange halos.

    mpiexec -n 2 python fdtd_mpi.py --cells 64 --steps 100 --out fields.npy

Any number of ranks gives the same bits. They all compile the same kernels at once, and share one cache.
"""

import argparse
from pathlib import Path

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

import loopglass

Field = NDArray[np.float32]
WIDTH, DT = 4, 0.5
WORLD = MPI.COMM_WORLD


def exchange(field: Field, side: int) -> None:
    """Fills the halo on one side (1 is above) from the neighbour there, and serves the neighbour on the other."""
    ranks = (WORLD.rank + side, WORLD.rank - side)
    source, target = (rank if 0 <= rank < WORLD.size else MPI.PROC_NULL for rank in ranks)
    edge, halo = (1, -1) if side == 1 else (-2, 0)
    received = np.zeros_like(field[:, halo])
    WORLD.Sendrecv(field[:, edge].copy(), target, recvbuf=received, source=source)
    field[:, halo] = received


def main() -> None:
    parser = argparse.ArgumentParser(description="FDTD with halo exchange")
    parser.add_argument("--cells", type=int, default=64, help="along each side")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--out", type=Path, help="a .npy file for the final electric field")
    args = parser.parse_args()
    n = args.cells
    if n < max(WORLD.size, 2 * WIDTH):
        parser.error(f"--cells must be at least {max(WORLD.size, 2 * WIDTH)}")
    z0, z1 = (n * rank // WORLD.size for rank in (WORLD.rank, WORLD.rank + 1))
    nz = z1 - z0

    kernels = loopglass.load(Path(__file__).with_name("fdtd_slab.lg"))
    half_step = kernels.half_step.using(strict=True, values={"W": WIDTH, "dt": DT, "z0": z0})
    electric, magnetic = (np.zeros((3, nz + 2, n, n), np.float32) for _ in range(2))
    z, y, x = (axis - n / 2 for axis in np.ogrid[z0:z1, :n, :n])
    electric[2, 1:-1] = np.exp(-(x * x + y * y + z * z) / 9) * x
    shapes = [(2, nz, n, 2 * WIDTH), (2, nz, 2 * WIDTH, n), (2, 2 * WIDTH, n, n)]
    memory = {side: [np.zeros(shape, np.float32) for shape in shapes] for side in (1, -1)}
    tables = {side: kernels.layer(DT, shift, N=n, W=WIDTH) for side, shift in ((1, 0.5), (-1, 0.0))}

    timers = loopglass.Timers()
    for _ in range(args.steps):
        with timers("step"):
            for side, updated, other in ((1, magnetic, electric), (-1, electric, magnetic)):
                with timers("halo"):
                    exchange(other, side)
                half_step(updated, other, *memory[side], tables[side], SIDE=side)

    slabs = WORLD.gather(electric[:, 1:-1])
    if slabs is not None:
        whole = np.concatenate(slabs, axis=1)
        print(f"{timers}\nenergy of E after {args.steps} steps: {np.square(whole, dtype=np.float64).sum():.6g}")
        if args.out:
            np.save(args.out, whole)


if __name__ == "__main__":
    main()
