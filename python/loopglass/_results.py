"""What `show`, `bench` and `tune` give. Times are in seconds."""

from __future__ import annotations

import html
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._kernels import Kernel
    from ._reports import Report


def preformatted(text: str) -> str:
    return f"<pre>{html.escape(text)}</pre>"


class Text(str):
    """A string that a prompt or a notebook shows as it is, without quotes."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return preformatted(self)


@dataclass(frozen=True, repr=False)
class Displayed:
    """A result that shows as the command line's table, and in a notebook as its Markdown."""

    _text: str = field(compare=False)
    _markdown: str = field(compare=False)

    def __repr__(self) -> str:
        return self._text.rstrip()

    def _repr_markdown_(self) -> str:
        return self._markdown


@dataclass(frozen=True)
class Variant:
    """One schedule's figures, for the whole call: every launch and fill, and no transfer."""

    schedule: str
    seconds: float
    """The median."""
    min_seconds: float
    max_seconds: float
    bytes_per_second: float
    bandwidth_share: float | None
    """Of the device's measured peak."""
    flops_per_second: float | None
    verified: bool | None
    """Whether its result was right; None if that was not tested."""


@dataclass(frozen=True, repr=False)
class Bench(Displayed):
    device: str
    variants: tuple[Variant, ...]
    report: Report
    """The launches' records and every measurement."""

    @property
    def best(self) -> Variant | None:
        """The fastest variant whose result was not wrong."""
        right = [variant for variant in self.variants if variant.verified is not False]
        return min(right, key=lambda variant: variant.seconds, default=None)


@dataclass(frozen=True)
class Trial:
    values: dict[str, int]
    seconds: float | None
    dropped: str | None
    """Why it has no time."""


@dataclass(frozen=True, repr=False)
class Tuned:
    kernel: Kernel
    """The kernel under the best schedule."""
    schedule: Text
    """That schedule, ready for the source file."""
    values: dict[str, int]
    seconds: float
    default_seconds: float | None
    trials: tuple[Trial, ...]

    def __repr__(self) -> str:
        gain = f", {self.default_seconds / self.seconds:.2f} times the default's speed" if self.default_seconds else ""
        return f"# {1e3 * self.seconds:.4g} ms{gain}; {len(self.trials)} tried\n{self.schedule.rstrip()}"

    def _repr_html_(self) -> str:
        return preformatted(repr(self))
