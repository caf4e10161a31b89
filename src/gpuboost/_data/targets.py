"""Check targets, labels and weights, each on the device that holds it."""

from itertools import repeat
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import column_or_1d

from gpuboost._backend import HOST, Array, backend_of, to_float64, to_host
from gpuboost._data.limits import MAX_CLASSES, MAX_TARGET, MAX_WEIGHT, require_at_most

# Up to this many classes, a pass over the labels for each beats looking every label up.
_FEW_CLASSES = 64


def _check_vector(values: Any, name: str, rows: int) -> Array:
    if values is None:
        raise ValueError(f"This estimator requires y to be passed, but the target {name} is None.")
    if backend_of(values) is HOST:
        is_series = nw.dependencies.is_into_series(values)
        if np.ma.is_masked(values) or (
            is_series and nw.from_native(values, series_only=True).null_count() > 0
        ):
            raise ValueError(f"{name} contains NaN or missing values. Drop those rows.")
        # NumPy would turn a NaN in a list of strings into the string "nan".
        is_mixed = isinstance(values, list | tuple) and {str} < set(map(type, values))
        values = np.asarray(values, dtype=object if is_mixed else None)
        if values.ndim == 2 and values.shape[1] == 1:
            values = column_or_1d(values, warn=True)
    elif values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.shape != (rows,):
        raise ValueError(
            f"{name} should be a 1d array with a value for each of the {rows} rows of X, "
            f"got shape {values.shape}."
        )
    return values


def _check_numbers(values: Any, name: str, rows: int, limit: float) -> Array:
    values = _check_vector(values, name, rows)
    xp = backend_of(values).xp
    if xp.isdtype(values.dtype, "complex floating"):
        raise ValueError(f"Complex data not supported in {name}.")
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        raise ValueError(f"{name} must hold numbers, got dtype {values.dtype}.")
    try:
        values = to_float64(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}.") from error
    if not bool(xp.all(xp.isfinite(values))):
        raise ValueError(f"{name} contains NaN or infinity. Drop those rows.")
    if bool(xp.any(xp.abs(values) > limit)):
        raise ValueError(f"{name} has a magnitude above the limit of {limit:g}. Rescale it.")
    return values


def check_target(y: Any, name: str, rows: int) -> Array:
    """Return a regression target as float64 [1, row]."""
    return _check_numbers(y, name, rows, MAX_TARGET)[None, :]


def check_outputs(values: Any, name: str, rows: int) -> Array:
    """Return a vector, or a matrix with a column for each output, as float64 [output, row]."""
    backend = backend_of(values)
    shape = getattr(values, "shape", None)
    if shape is None:
        shape = np.asarray(values, object).shape
    if len(shape) != 2 or shape[1] < 2:
        return check_target(values, name, rows)
    require_at_most(MAX_CLASSES, shape[1], name, "columns")
    values = np.asanyarray(values) if backend is HOST else values
    return backend.xp.concat([check_target(values[:, at], name, rows) for at in range(shape[1])])


def check_queries(qid: Any, group: Any, suffix: str, rows: int) -> np.ndarray:
    """Return the number of each row's query, in the order of the ids or of the groups."""
    if (qid is None) == (group is None):
        raise ValueError(f"Pass either qid or group{suffix}, to say which rows share a query.")
    if qid is not None:
        ids = to_host(_check_vector(qid, f"qid{suffix}", rows))
        if (ids != ids).any() or (ids.dtype == object and len(set(map(type, ids))) > 1):
            raise ValueError(f"qid{suffix} must hold ids of one type, and none may be missing.")
        return np.unique(ids, return_inverse=True)[1].astype(np.int64)
    sizes = np.asarray(group if backend_of(group) is HOST else to_host(group))
    is_whole = sizes.ndim == 1 and sizes.dtype.kind in "iuf" and (sizes == np.round(sizes)).all()
    if not (is_whole and ((sizes > 0) & (sizes <= rows)).all() and sizes.sum() == rows):
        raise ValueError(f"group{suffix} must hold positive sizes that add up to the {rows} rows.")
    return np.repeat(np.arange(len(sizes)), sizes.astype(np.int64))


def check_weight(weight: Any, name: str, rows: int, may_be_zero: bool = False) -> Array | None:
    if weight is None:
        return None
    weight = _check_numbers(weight, name, rows, MAX_WEIGHT)
    xp = backend_of(weight).xp
    if bool(xp.any(weight < 0)):
        raise ValueError(f"{name} has negative values. Weights must be zero or more.")
    if not (may_be_zero or bool(xp.any(weight > 0))):
        raise ValueError(f"{name} is zero for every row. At least one weight must be positive.")
    return weight


def check_labels(y: Any, name: str, rows: int) -> Array:
    labels = _check_vector(y, name, rows)
    xp = backend_of(labels).xp
    if xp.isdtype(labels.dtype, ("real floating", "complex floating")):
        numbers = _check_numbers(labels, name, rows, np.inf)
        if bool(xp.any(numbers != xp.round(numbers))):
            raise ValueError(
                f"Unknown label type: {name} is continuous. Class labels are whole numbers or "
                "strings; use a regressor for continuous targets."
            )
    return labels


def find_classes(labels: Array) -> np.ndarray:
    """Return the sorted distinct labels as a host array."""
    if isinstance(labels, np.ndarray) and labels.dtype == object:
        # Sorting all the objects, as ``unique`` does, takes longer than many fits.
        distinct = set(labels)
        if not all(isinstance(label, str) for label in distinct) and not all(
            isinstance(label, int | np.integer | np.bool_) for label in distinct
        ):
            raise ValueError(
                "Unknown label type: y must hold only strings or only whole numbers, with no NaN "
                f"or None, got types {sorted({type(label).__name__ for label in distinct})}."
            )
        classes = sorted(distinct)
        labels = np.array(classes, dtype=object if isinstance(classes[0], str) else None)
    else:
        labels = np.sort(to_host(backend_of(labels).xp.unique_values(labels)))
    require_at_most(MAX_CLASSES, len(labels), "y", "classes")
    return labels


def class_numbers(labels: Array, classes: np.ndarray, name: str) -> Array:
    """Return each label's place in ``classes``, as float64 [1, row]."""
    if not isinstance(labels, np.ndarray) and classes.dtype.kind not in "biuf":
        labels = to_host(labels)
    backend = backend_of(labels)
    xp = backend.xp
    if backend is HOST and (labels.dtype == object or len(classes) > _FEW_CLASSES):
        places = {label: place for place, label in enumerate(classes.tolist())}
        numbers = np.fromiter(map(places.get, labels.tolist(), repeat(-1)), np.int32)
    else:
        numbers = backend.zeros(labels.shape[0], xp.int32) - 1
        for place, label in enumerate(classes.tolist(), 1):
            numbers += xp.astype(labels == label, xp.int32) * place
    (unseen,) = xp.nonzero(numbers < 0)
    if unseen.shape[0] > 0:
        (label,) = to_host(xp.take(labels, unseen[:1])).tolist()
        raise ValueError(f"{name} has the label {label!r}, which the training labels lack.")
    return xp.astype(numbers, xp.float64)[None, :]


def one_hot(numbers: Array, classes: int) -> Array:
    """Turn numbers of classes [1, row] into booleans [class, row]."""
    backend = backend_of(numbers)
    return numbers == backend.xp.astype(backend.arange(classes), numbers.dtype)[:, None]
