"""The model file: JSON and raw arrays, behind a version and before a checksum.

docs/files.md specifies the layout. Reading runs nothing from the file, and takes memory in
proportion to its size.
"""

import hashlib
import json
import math
import os
import shutil
import struct
import uuid
from pathlib import Path
from typing import Any

import numpy as np

VERSION = 1
_MAGIC = b"GPUBOOST"
# The magic bytes, the version, the length of the JSON, and the length of the file.
_PREFIX = struct.Struct("<8sQQQ")
_DIGEST_BYTES = 32
_ALIGNMENT = 8
_ARRAY_KINDS = "biufSUmM"


def write(path: str | os.PathLike[str], state: dict[str, Any]) -> None:
    """Write nested dicts and lists of numbers, text and arrays, whole or not at all."""
    parts = _serialise(state)
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.gpuboost")
    digest = hashlib.sha256()
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            for part in parts:
                digest.update(part)
                file.write(part)
            file.write(digest.digest())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _serialise(state: dict[str, Any]) -> list[Any]:
    arrays: list[Any] = []
    size = 0

    def describe(value: Any) -> Any:
        nonlocal size
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.kind not in _ARRAY_KINDS:
            raise ValueError(f"A model file cannot hold {value!r}.")
        array = np.ascontiguousarray(value, value.dtype.newbyteorder("<"))
        offset, padding = size, bytes(-array.nbytes % _ALIGNMENT)
        arrays.extend([array.reshape(-1).view(np.uint8), padding])
        size += array.nbytes + len(padding)
        return {"array": array.dtype.str, "shape": array.shape, "offset": offset}

    text = json.dumps(state, default=describe).encode()
    text += b" " * (-len(text) % _ALIGNMENT)
    total = _PREFIX.size + len(text) + size + _DIGEST_BYTES
    return [_PREFIX.pack(_MAGIC, VERSION, len(text), total), text, *arrays]


def read(path: str | os.PathLike[str]) -> Any:
    """Return what `write` was given. Errors complete the sentence "The file ..."."""
    with open(path, "rb") as file:
        prefix = file.read(_PREFIX.size)
        if not _MAGIC.startswith(prefix[: len(_MAGIC)]):
            raise ValueError("is not a gpuboost model, or its start has been altered")
        if len(prefix) < _PREFIX.size:
            raise ValueError("is truncated")
        _, version, text_size, total = _PREFIX.unpack(prefix)
        if version > VERSION:
            raise ValueError(
                f"has format {version}, newer than the {VERSION} that this gpuboost reads. "
                "Upgrade gpuboost-trees, unless the file has been altered"
            )
        rest = memoryview(file.read())
    if len(prefix) + len(rest) < total:
        raise ValueError(
            f"is truncated or altered: it has {len(prefix) + len(rest):,} of {total:,} bytes"
        )
    digest = hashlib.sha256(prefix)
    digest.update(rest[:-_DIGEST_BYTES])
    if digest.digest() != rest[-_DIGEST_BYTES:]:
        raise ValueError("has been altered: its checksum does not match")
    try:
        return _deserialise(rest[:text_size], rest[text_size:-_DIGEST_BYTES])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError, SyntaxError) as error:
        raise ValueError(f"is not a valid model: {error!r}") from error


def _deserialise(text: memoryview, data: memoryview) -> Any:
    unread = len(data)

    def revive(entry: dict[str, Any]) -> Any:
        nonlocal unread
        if "array" not in entry:
            return entry
        dtype, shape = np.dtype(entry["array"]), entry["shape"]
        is_plain = dtype.kind in _ARRAY_KINDS and all(
            type(n) is int and 0 <= n <= len(data) for n in shape
        )
        if not is_plain or (unread := unread - math.prod(shape) * dtype.itemsize) < 0:
            raise ValueError(f"an array has dtype {dtype} and shape {shape}")
        array = np.frombuffer(data, dtype, math.prod(shape), entry["offset"])
        return array.reshape(shape).astype(dtype.newbyteorder("="))

    return json.loads(bytes(text), object_hook=revive)
