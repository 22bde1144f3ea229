"""Nested timers, to see where a time step goes."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from . import _native
from ._results import preformatted


@dataclass
class Timer:
    """One named section, over all the times that it ran inside its parent."""

    name: str
    calls: int = 0
    seconds: float = 0.0
    children: dict[str, Timer] = field(default_factory=dict)

    @property
    def own_seconds(self) -> float:
        """The time outside its children."""
        return self.seconds - sum(child.seconds for child in self.children.values())

    def __getitem__(self, name: str) -> Timer:
        return self.children[name]

    def child(self, name: str) -> Timer:
        return self.children.setdefault(name, Timer(name))

    @contextmanager
    def running(self) -> Iterator[None]:
        _native.synchronize()
        token, start = RUNNING.set(self), time.perf_counter()
        try:
            yield
            _native.synchronize()
        finally:
            self.seconds += time.perf_counter() - start
            self.calls += 1
            RUNNING.reset(token)

    def walk(self, depth: int = 0) -> Iterator[tuple[int, Timer]]:
        """The timers below this one, each with its depth."""
        for child in self.children.values():
            yield depth, child
            yield from child.walk(depth + 1)


RUNNING: ContextVar[Timer | None] = ContextVar("loopglass_timer", default=None)


class Timers:
    """`with timers("name"):` times a section. Sections nest, and each kernel called in one gets a line of its own.

    A timer waits for the GPU when it starts and stops, so that work counts where it was queued. That hides any
    overlap between the host and the GPU.
    """

    def __init__(self) -> None:
        self._root = Timer("")

    def __call__(self, name: str) -> AbstractContextManager[None]:
        running = RUNNING.get()
        is_ours = running is not None and any(timer is running for _, timer in self._root.walk())
        return (running if running and is_ours else self._root).child(name).running()

    def __getitem__(self, name: str) -> Timer:
        return self._root[name]

    def __repr__(self) -> str:
        total = sum(timer.seconds for timer in self._root.children.values()) or 1.0
        rows = [("  " * depth + timer.name, timer) for depth, timer in self._root.walk()]
        width = max([len("section"), *(len(name) for name, _ in rows)])
        lines = [f"{'section':<{width}} {'calls':>8} {'total ms':>11} {'each ms':>10} {'own ms':>11} {'share':>6}"]
        for name, timer in rows:
            each = 1e3 * timer.seconds / max(timer.calls, 1)
            figures = f"{timer.calls:>8} {1e3 * timer.seconds:>11.3f} {each:>10.3f} {1e3 * timer.own_seconds:>11.3f}"
            lines.append(f"{name:<{width}} {figures} {timer.seconds / total:>6.0%}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return preformatted(repr(self))
