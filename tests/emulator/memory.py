"""Device addresses for host arrays."""

import numpy as np

from tests.emulator.layout import GLOBAL_OFFSET_BITS, REGION, Space


class Memory:
    """Global memory, made of the NumPy arrays that have been given an address."""

    def __init__(self) -> None:
        self.regions = np.zeros(64, REGION)
        self._numbers: dict[tuple, int] = {}
        self._alive: list[np.ndarray] = []

    def address(self, array: np.ndarray) -> int:
        """Return an address through which a kernel can reach this array's bytes and no others."""
        if not (array.flags.c_contiguous or array.flags.f_contiguous):
            raise ValueError(f"array must be contiguous, but its strides are {array.strides}")
        region = (array.ctypes.data, array.nbytes, array.flags.writeable, Space.GLOBAL)
        if region not in self._numbers:
            self._alive.append(array)
            number = len(self._alive)  # Region 0 stays empty, to catch null pointers.
            if number == len(self.regions):
                self.regions = np.concatenate([self.regions, np.zeros_like(self.regions)])
            self.regions[number] = region
            self._numbers[region] = number
        return self._numbers[region] << GLOBAL_OFFSET_BITS
