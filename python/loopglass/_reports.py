"""The inspector: kernel reports, their explanations and their differences.

A figure that the input does not give is None, never 0. Sizes are in bytes and times in seconds.
"""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from . import _native
from ._results import Displayed

PathLike = str | os.PathLike[str]


def _known(kind: Any, record: dict[str, Any], **converted: Any) -> Any:
    """The dataclass `kind` from a JSON record, which may lack fields or have more."""
    return kind(**{own.name: record.get(own.name) for own in fields(kind)} | converted)


@dataclass(frozen=True)
class Cause:
    """One reason for a stack frame or for spills."""

    cause: str
    file: str | None
    line: int | None
    bytes: int | None
    message: str
    advice: str


@dataclass(frozen=True)
class KernelRecord:
    """One kernel or device function, compiled for one architecture."""

    id: int
    symbol: str
    name: str
    kind: str
    arch: str | None
    origin: str
    registers: int | None
    stack_bytes: int | None
    stack_total_bytes: int | None
    spill_store_bytes: int | None
    spill_load_bytes: int | None
    shared_bytes: int | None
    constant_bytes: int | None
    max_threads: int | None
    occupancy: float | None
    causes: tuple[Cause, ...] | None
    """None until `explain` has looked."""
    raw: dict[str, Any] = field(repr=False)
    """Every field of the JSON record."""

    @staticmethod
    def _of(record: dict[str, Any]) -> KernelRecord:
        causes = tuple(_known(Cause, cause) for cause in record["causes"]) if "causes" in record else None
        occupancy = (record.get("occupancy") or {}).get("fraction")
        typed: KernelRecord = _known(KernelRecord, record, causes=causes, occupancy=occupancy, raw=record)
        return typed


@dataclass(frozen=True)
class Measurement:
    """One figure from a run."""

    kernel: str
    kernel_id: int | None
    device: str | None
    calls: int | None
    metric: str
    value: float
    min: float | None
    max: float | None
    unit: str


@dataclass(frozen=True, repr=False)
class Report:
    kernels: tuple[KernelRecord, ...]
    measurements: tuple[Measurement, ...]
    notes: tuple[str, ...]
    problems: tuple[str, ...]
    """The parts of the input that were damaged. The rest is still reported."""
    _handle: _native.Report = field(compare=False)

    @staticmethod
    def _of(native: Any) -> Report:
        page = json.loads(native.json())
        return Report(
            tuple(KernelRecord._of(record) for record in page["kernels"]),
            tuple(_known(Measurement, record) for record in page["measurements"]),
            tuple(page.get("notes", ())),
            tuple(f"{problem['origin']}: {problem['message']}" for problem in page.get("problems", ())),
            native,
        )

    def to_json(self) -> str:
        """The report as the command line writes and reads it."""
        return self._handle.json()

    def __repr__(self) -> str:
        return self._handle.text(False).rstrip()

    def _repr_markdown_(self) -> str:
        return self._handle.text(True)


@dataclass(frozen=True)
class Change:
    figure: str
    old: float
    new: float


@dataclass(frozen=True)
class Pair:
    """A kernel that differs between two builds."""

    verdict: str
    """worse, mixed, better or changed."""
    changes: tuple[Change, ...]
    old: KernelRecord
    new: KernelRecord
    sass: str | None


@dataclass(frozen=True, repr=False)
class Diff(Displayed):
    changed: tuple[Pair, ...]
    """Regressions first."""
    added: tuple[KernelRecord, ...]
    removed: tuple[KernelRecord, ...]
    same: int

    @property
    def has_regression(self) -> bool:
        return any(pair.verdict in ("worse", "mixed") for pair in self.changed)


def _listed(words: str | Sequence[str]) -> list[str]:
    return [words] if isinstance(words, str) else list(words)


def inspect(
    path: PathLike,
    /,
    *paths: PathLike,
    kernel: str | Sequence[str] = (),
    arch: str | Sequence[str] = (),
    flags: Sequence[str] = (),
    block: int | None = None,
) -> Report:
    """The kernels of sources, binaries, logs, profiles or saved reports.

    `kernel` holds globs, `flags` go to nvcc, and `block` is the block size for occupancy. Damage gives a warning.
    """
    inputs = [Path(each) for each in (path, *paths)]
    report = Report._of(_native.Report.read(inputs, _listed(kernel), _listed(arch), _listed(flags), block))
    for problem in report.problems:
        warnings.warn(problem, stacklevel=2)
    return report


def _report(source: Report | PathLike, options: dict[str, Any]) -> _native.Report:
    if isinstance(source, Report) and options:
        raise TypeError(f"{', '.join(options)} can only be given with a path; this report has already been read")
    return (source if isinstance(source, Report) else inspect(source, **options))._handle


def explain(source: Report | PathLike, /, **options: Any) -> Report:
    """Why each kernel has a stack frame or spills, in `KernelRecord.causes`. The options are those of `inspect`."""
    return Report._of(_report(source, options).explain())


def diff(old: Report | PathLike, new: Report | PathLike, /, *, sass: bool = False, **options: Any) -> Diff:
    """What changed between two builds; with `sass`, in their machine code too. The options are those of `inspect`."""
    data, text, markdown = _report(old, options).diff(_report(new, options), sass)
    page = json.loads(data)

    def pair(record: dict[str, Any]) -> Pair:
        changes = tuple(_known(Change, change) for change in record["changes"])
        sides = KernelRecord._of(record["old"]), KernelRecord._of(record["new"])
        return Pair(record["verdict"], changes, *sides, record.get("sass"))

    added, removed = (tuple(map(KernelRecord._of, page[side])) for side in ("added", "removed"))
    return Diff(text, markdown, tuple(map(pair, page["changed"])), added, removed, page["same"])
