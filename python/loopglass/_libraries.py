"""What differs between array libraries: how to get a DLPack capsule, the current stream, and a new array.

A warm call pays for these methods, so they do as little as they can. No library is imported until one of its arrays
is seen.
"""

from __future__ import annotations

import numbers
import sys
from typing import Any

from ._errors import InputError

DTYPES = {
    "bool": "bool",
    "bf16": "bfloat16",
    **{f"{kind}{bits}": f"{word}{bits}" for kind, word in (("i", "int"), ("u", "uint")) for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
}


class Library:
    """Any library that speaks DLPack."""

    mutable = True

    def capsule(self, array: Any) -> object:
        try:
            return array.__dlpack__(max_version=(1, 0))
        except TypeError:
            return array.__dlpack__()

    def stream(self, gpu: int) -> int | None:
        """The stream on which the library queues its work, if it says."""
        return None

    def empty(self, like: Any, shape: tuple[int, ...], ty: str) -> Any:
        if not hasattr(like, "__array_namespace__"):
            return NUMPY.empty(None, shape, ty)
        space = like.__array_namespace__()
        return space.empty(shape, dtype=getattr(space, DTYPES[ty]), device=like.device)


class NumPy(Library):
    def empty(self, like: Any, shape: tuple[int, ...], ty: str) -> Any:
        import numpy

        if ty == "bf16":
            raise InputError("NumPy has no bf16; pass the `out` array by name, as a PyTorch or CuPy array")
        return numpy.empty(shape, DTYPES[ty])


class Torch(Library):
    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.dtypes = {ty: getattr(torch, name, None) for ty, name in DTYPES.items()}
        # `Tensor.__dlpack__` and `current_stream` are written in Python, and each costs as much as a launch.
        self.export = torch.utils.dlpack.to_dlpack
        self.raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", None)

    def capsule(self, array: Any) -> object:
        if array.requires_grad and self.torch.is_grad_enabled():
            raise BufferError("it requires a gradient, which kernels do not record; pass `.detach()` of it")
        if array.is_neg():
            raise BufferError("its negation is pending; pass `.resolve_neg()` of it")
        return self.export(array)

    def stream(self, gpu: int) -> int | None:
        handle: int = self.raw_stream(gpu) if self.raw_stream else self.torch.cuda.current_stream(gpu).cuda_stream
        return handle

    def empty(self, like: Any, shape: tuple[int, ...], ty: str) -> Any:
        return like.new_empty(shape, dtype=self.dtypes[ty])


class CuPy(Library):
    def __init__(self, cupy: Any) -> None:
        self.ndarray = cupy.ndarray
        self.current_stream = cupy.cuda.get_current_stream
        self.current_gpu = cupy.cuda.runtime.getDevice

    def capsule(self, array: Any) -> object:
        # The kernel is queued on CuPy's own stream, so there is nothing to wait for.
        return array.__dlpack__(stream=-1)

    def stream(self, gpu: int) -> int | None:
        handle: int = self.current_stream(gpu).ptr
        return handle

    def empty(self, like: Any, shape: tuple[int, ...], ty: str) -> Any:
        if like.data.device_id == self.current_gpu():
            return self.ndarray(shape, DTYPES[ty])
        with like.device:
            return self.ndarray(shape, DTYPES[ty])


class Jax(Library):
    mutable = False

    def __init__(self, jax: Any) -> None:
        self.jax = jax

    def capsule(self, array: Any) -> object:
        if isinstance(array, self.jax.core.Tracer):
            raise BufferError("it is being traced, and kernels cannot be called under `jit`, `grad` or `vmap`")
        return array.block_until_ready().__dlpack__()

    def empty(self, like: Any, shape: tuple[int, ...], ty: str) -> Any:
        if self.jax.dtypes.canonicalize_dtype(DTYPES[ty]).name != DTYPES[ty]:
            raise InputError(f'JAX makes no {ty} output unless `jax.config.update("jax_enable_x64", True)` is set')
        zeros = self.jax.numpy.zeros(shape, DTYPES[ty], device=like.device)
        # A lone zero may be a constant that other arrays share.
        return zeros if shape else zeros.copy()


class _ByType(dict[type, Library | None]):
    """The library of each type of array; None for what is no array."""

    def __missing__(self, kind: type) -> Library | None:
        library = ANY if hasattr(kind, "__dlpack__") else None
        for name, adapter in (("torch", Torch), ("cupy", CuPy), ("jax", Jax)):
            if any(base.__module__.partition(".")[0] in (name, f"{name}lib") for base in kind.__mro__) and library:
                library = next((own for own in self.values() if type(own) is adapter), None)
                library = library or adapter(sys.modules[name])
        if library is ANY and any(base.__module__ == "numpy" for base in kind.__mro__):
            library = NUMPY
        self[kind] = library
        return library


ANY = Library()
NUMPY = NumPy()
BY_TYPE = _ByType()


def simplify(name: str, value: Any) -> bool | int | float | str:
    """The Python number or the type's name that a library's scalar or dtype stands for."""
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if type(value).__module__ == "numpy" and type(value).__name__ == "bool":
        return bool(value)
    spelt = value.__name__ if isinstance(value, type) else str(value) if "dtype" in type(value).__name__.lower() else ""
    for ty, word in DTYPES.items():
        if word == spelt.removeprefix("torch."):
            return ty
    given = f"the type {spelt}" if spelt else f"a {type(value).__name__}"
    raise TypeError(f"`{name}` must be an array, a number or one of the language's types, but is {given}")
