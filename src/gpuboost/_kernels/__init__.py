"""The kernel contract, its three implementations, and the choice between them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from gpuboost._backend import Backend, get_config
from gpuboost._kernels.contract import Kernels

_TUNED = {"numpy": "cpu", "cupy": "cuda"}


def _create(backend: Backend, n_jobs: int | None) -> Kernels:
    """Imports are local, so that importing gpuboost loads neither numba nor CuPy."""
    tuned = _TUNED.get(backend.name, "reference")
    name = get_config()["kernels"]
    if name not in ("auto", "reference", tuned):
        raise ValueError(f'kernels="{name}" cannot run on the {backend.name} backend.')
    if "reference" in (name, tuned):
        from gpuboost._kernels.reference import ReferenceKernels

        return ReferenceKernels(backend)
    if tuned == "cpu":
        from gpuboost._kernels.cpu import CpuKernels

        return CpuKernels(n_jobs)
    from gpuboost._kernels.cuda import CudaKernels
    from gpuboost._kernels.cuda.device import CupyDevice

    return CudaKernels(CupyDevice(backend))


@contextmanager
def open_kernels(backend: Backend, n_jobs: int | None) -> Iterator[Kernels]:
    """Provide kernels for one call. Their threads end with the ``with`` block."""
    try:
        with backend.activated(), closing(_create(backend, n_jobs)) as kernels:
            yield kernels
    except MemoryError as error:
        if type(error).__name__ != "OutOfMemoryError":
            raise
        # CuPy's error pickles as the bytes asked for, and those already held.
        asked, held = (int(size) / 1e6 for size in error.__reduce__()[1][:2])
        raise MemoryError(
            f"The GPU ran out of memory. This call needs at least {asked + held:,.0f} MB: "
            f"{held:,.0f} MB in use and {asked:,.0f} MB more. Use fewer rows or columns, or "
            'backend="numpy".'
        ) from error
