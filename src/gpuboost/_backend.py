"""The backend switch: which array library and device a call runs on."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeAlias

import array_api_compat as compat
import array_api_compat.numpy
import numpy as np
from scipy.sparse import issparse

Array: TypeAlias = Any
"""An array of any Array API library."""

FLOAT32_MANTISSA = (1 << 23) - 1
FLOAT32_UNIT = 2.0**-149

BACKENDS = ("auto", "numpy", "cupy")
_CHOICES = {"backend": BACKENDS, "kernels": ("auto", "reference", "cpu", "cuda")}

_process_settings: dict[str, str] = {}
_context_settings: ContextVar[Mapping[str, str] | None] = ContextVar("gpuboost", default=None)


def _checked(**settings: str | None) -> dict[str, str]:
    given = {name: value for name, value in settings.items() if value is not None}
    for name, value in given.items():
        if value not in _CHOICES[name]:
            raise ValueError(f"{name} must be one of {_CHOICES[name]}, got {value!r}.")
    return given


def get_config() -> dict[str, str]:
    """Return the ``backend`` and ``kernels`` settings in force.

    Examples
    --------
    >>> import gpuboost as gb
    >>> gb.get_config()["kernels"]
    'auto'
    """
    settings = {"backend": os.environ.get("GPUBOOST_BACKEND") or "auto", "kernels": "auto"}
    settings |= _process_settings | dict(_context_settings.get() or {})
    if settings["backend"] not in BACKENDS:
        raise ValueError(
            f"GPUBOOST_BACKEND must be one of {BACKENDS}, got {settings['backend']!r}."
        )
    return settings


def has_settings() -> bool:
    return bool(_process_settings or _context_settings.get())


def set_config(*, backend: str | None = None, kernels: str | None = None) -> None:
    """Change settings for the whole process. ``None`` leaves a setting as it is.

    Parameters
    ----------
    backend : {"auto", "numpy", "cupy"}, optional
        Where estimators whose own ``backend`` is ``"auto"`` run.
    kernels : {"auto", "reference", "cpu", "cuda"}, optional
        ``"auto"`` takes the tuned kernels of the backend. ``"reference"`` takes the slow ones
        that specify them.
    """
    _process_settings.update(_checked(backend=backend, kernels=kernels))


@contextmanager
def config_context(*, backend: str | None = None, kernels: str | None = None) -> Iterator[None]:
    """Override the settings of :func:`set_config` inside a ``with`` block, in this thread only.

    Examples
    --------
    >>> import gpuboost as gb
    >>> with gb.config_context(kernels="reference"):
    ...     gb.get_config()["kernels"]
    'reference'
    """
    outer = dict(_context_settings.get() or {})
    token = _context_settings.set(outer | _checked(backend=backend, kernels=kernels))
    try:
        yield
    finally:
        _context_settings.reset(token)


@dataclass(frozen=True)
class Backend:
    """An array namespace with one of its devices."""

    name: str
    xp: Any
    device: Any

    def asarray(self, array: Array) -> Array:
        """Bring an array of any library here. One that is here, or is sparse, stays as it is."""
        if self.name == "numpy" or is_sparse(array):
            return to_host(array)
        if backend_of(array).name != self.name:
            array = to_host(array)
        return self.xp.asarray(array, device=self.device)

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self.xp.empty(shape, dtype=dtype, device=self.device)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> Array:
        return self.xp.zeros(shape, dtype=dtype, device=self.device)

    def arange(self, stop: int) -> Array:
        return self.xp.arange(stop, dtype=self.xp.int64, device=self.device)

    def activated(self) -> AbstractContextManager[Any]:
        """Make the device current, as CuPy needs for arrays on any GPU but the current one."""
        return type(self.device)(self.device.id) if self.name == "cupy" else nullcontext()


HOST = Backend("numpy", array_api_compat.numpy, "cpu")


def is_sparse(data: Any) -> bool:
    """SciPy's matrices stay on the host until they are binned."""
    return issparse(data)


def backend_of(data: Any) -> Backend:
    """Return where ``data`` lives. Lists, data frames and the like live on the host."""
    if isinstance(data, np.ndarray | np.generic) or not compat.is_array_api_obj(data):
        return HOST
    xp = compat.array_namespace(data)
    name = "cupy" if compat.is_cupy_array(data) else xp.__name__
    return Backend(name, xp, compat.device(data))


def to_host(array: Array) -> np.ndarray:
    """Return ``array`` as NumPy. This waits for the device, and may share memory on the host."""
    if isinstance(array, np.ndarray) or is_sparse(array):
        return array
    if compat.is_cupy_array(array):
        return array.get()
    return np.from_dlpack(array, device="cpu")


def to_float64(values: Array) -> Array:
    """Return a float64 copy. CuPy reads float32 subnormals as zero, so rebuild them from bits."""
    backend = backend_of(values)
    xp = backend.xp
    wide = xp.astype(values, xp.float64)
    if backend.name != "cupy" or values.dtype != xp.float32:
        return wide
    bits = values.view(xp.int32)
    size = (bits & FLOAT32_MANTISSA) * FLOAT32_UNIT
    return xp.where(wide == 0.0, xp.where(bits < 0, -size, size), wide)


class NoGPUError(RuntimeError):
    """The CuPy backend was asked for on a machine where it cannot run."""


def gpu_backend() -> Backend:
    """Return CuPy on its current device, or raise `NoGPUError`."""
    try:
        import cupy

        # The addition needs the compiler and its headers, as well as the driver.
        return backend_of(cupy.zeros(1) + 1)
    except Exception as error:
        raise NoGPUError(
            f'backend="cupy" needs CuPy and a usable NVIDIA GPU ({error}). With an NVIDIA driver '
            'in place, install "cupy-cuda13x[ctk]" or "cupy-cuda12x[ctk]" to match it, as the '
            'cuda13 and cuda12 extras of gpuboost-trees do. Otherwise use backend="numpy".'
        ) from error


def choose_backend(requested: str, data: Any) -> Backend:
    """Resolve an estimator's ``backend`` parameter, then the config, then the data."""
    name = get_config()["backend"] if requested == "auto" else requested
    home = backend_of(data)
    if name in ("auto", home.name):
        return home
    return HOST if name == "numpy" else gpu_backend()
