"""Read one column of a NumPy array, whatever it holds, as numbers, times or categories."""

import datetime as dt
import numbers
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpuboost._data.features import EXACT_INTEGERS, require_distinct, to_floats

Level: TypeAlias = str | int | float

NUMBER, CATEGORY = "number", "category"
DATE, INSTANT, DURATION, CLOCK = "date", "date with a time zone", "duration", "time of day"
KINDS = (NUMBER, CATEGORY, DATE, INSTANT, DURATION, CLOCK)
_SECOND = np.timedelta64(1, "s")
_MICROSECOND = dt.timedelta(microseconds=1)
# pandas is optional, so its markers are known by name.
_MISSING_TYPES = ("NoneType", "NAType", "NaTType")


class Values(NamedTuple):
    """A column. Times are seconds, since 1970 for dates."""

    kind: str
    data: np.ndarray  # floats with NaN if missing; or places in ``levels``, with -1 if missing
    levels: tuple[Level, ...] = ()
    originals: Sequence[Any] = ()  # the levels as they were held

    @property
    def is_empty(self) -> bool:
        return bool((self.data < 0 if self.kind == CATEGORY else np.isnan(self.data)).all())


class Request(NamedTuple):
    subject: str  # names the column in errors
    as_category: bool
    training: bool


def as_level(value: Any) -> Level:
    """Return the form in which equal values of any type are equal, and can be saved."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, numbers.Integral | np.bool_) and not isinstance(value, np.timedelta64):
        return int(value)
    if isinstance(value, float | np.floating):
        if float(value).is_integer():
            return int(value)
        # A float32 stands for its shortest decimal, so that its 0.1 matches float64's.
        is_short = abs(float(value)) < EXACT_INTEGERS and float(np.float32(value)) == float(value)
        return float(str(np.float32(value))) if is_short else float(value)
    return str.__str__(value) if isinstance(value, str) else str(value)


def categories(codes: np.ndarray, distinct: Iterable[Any]) -> Values:
    """Make a column from codes, which are -1 if missing. A missing value may also have a code."""
    distinct = list(distinct)
    is_missing = np.array([*map(_is_missing, distinct), True])
    codes = np.where(is_missing[codes], -1, codes) if is_missing[:-1].any() else codes
    return Values(CATEGORY, codes, tuple(map(_level_of, distinct)), distinct)


def _level_of(item: Any) -> Level:
    """A time is its seconds, whatever type holds it."""
    if isinstance(item, str) or _is_missing(item) or _kind_of(item) in (NUMBER, "text"):
        return as_level(item)
    return as_level(_seconds(np.array([_as_numpy_time(item)]), Request("A level", True, False))[0])


def read_values(values: np.ndarray, request: Request, *, text_is_category: bool = False) -> Values:
    if isinstance(values, np.ma.MaskedArray):
        items = [None if item is np.ma.masked else item for item in values]
        return _read_objects(items, request, text_is_category)
    if values.dtype.kind in "mM":
        kind = DATE if values.dtype.kind == "M" else DURATION
        return _numbers(_seconds(values, request), request, kind)
    if values.dtype.kind in "biuf":
        return _numbers(values, request)
    return _read_objects(values.tolist(), request, text_is_category)


def _numbers(values: np.ndarray, request: Request, kind: str = NUMBER) -> Values:
    if request.as_category:
        distinct, codes = np.unique(values, return_inverse=True)
        return categories(codes, distinct.tolist())
    floats = to_floats(values)
    if request.training and floats is not values:
        require_distinct(values, request.subject)
    return Values(kind, floats)


def _seconds(times: np.ndarray, request: Request) -> np.ndarray:
    """Whole seconds and their fraction are converted apart, so that the unit does not matter."""
    is_date = times.dtype.kind == "M"
    if not is_date and np.datetime_data(times.dtype)[0] in ("Y", "M", "generic"):
        raise ValueError(f"{request.subject} has dtype {times.dtype}, of no fixed length.")
    whole = times.astype("M8[s]" if is_date else "m8[s]")
    is_finer = np.result_type(times, whole) != whole.dtype
    seconds = whole.astype(np.int64) + ((times - whole) / _SECOND if is_finer else 0.0)
    present = ~np.isnat(times)
    if request.training and is_finer:
        ordered = np.argsort(times[present].astype(np.int64))
        ticks, floats = times[present][ordered], seconds[present][ordered]
        if ((ticks[1:] != ticks[:-1]) & (floats[1:] == floats[:-1])).any():
            raise ValueError(
                f"{request.subject} has distinct times that float64 seconds cannot tell apart. "
                "Round them to microseconds, or subtract a starting time."
            )
    return np.where(present, seconds, np.nan)


def _is_missing(item: Any) -> bool:
    if isinstance(item, str):
        return False
    return type(item).__name__ in _MISSING_TYPES or (
        isinstance(item, numbers.Number | np.generic) and bool(item != item)
    )


def _kind_of(item: Any) -> str:
    if isinstance(item, str | bytes):
        return "text"
    if isinstance(item, dt.date | np.datetime64) or hasattr(item, "to_timestamp"):
        return DATE if getattr(item, "tzinfo", None) is None else INSTANT
    if isinstance(item, dt.timedelta | np.timedelta64):
        return DURATION
    return CLOCK if isinstance(item, dt.time) else NUMBER


def _read_objects(items: list[Any], request: Request, text_is_category: bool) -> Values:
    """Look at each distinct item once."""
    try:
        places = {item: place for place, item in enumerate(dict.fromkeys(items))}
    except TypeError as error:
        raise TypeError(
            f"{request.subject}: each argument must be a string, a time or a number ({error})."
        ) from error
    codes = np.fromiter(map(places.__getitem__, items), np.int64, len(items))
    present = [item for item in places if not _is_missing(item)]
    is_present = np.array([not _is_missing(item) for item in places])
    codes = np.where(is_present, np.cumsum(is_present) - 1, -1)[codes]
    kinds = sorted(set(map(_kind_of, present))) or [NUMBER]
    if len(kinds) > 1 and (text_is_category or request.as_category or kinds != [NUMBER, "text"]):
        raise ValueError(f"{request.subject} mixes values of the kinds {kinds}. Convert it to one.")
    if request.as_category or (text_is_category and kinds[0] == "text"):
        return categories(codes, present)
    if kinds[0] in (NUMBER, "text"):
        distinct = Values(NUMBER, _parse_numbers(present, request))
    else:
        times = _seconds(np.array([_as_numpy_time(item) for item in present]), request)
        distinct = Values(kinds[0], times)
    return distinct._replace(data=np.append(distinct.data, np.nan)[codes])


def _parse_numbers(distinct: list[Any], request: Request) -> np.ndarray:
    try:
        floats = np.array([float(item) for item in distinct])
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(
            f"{request.subject} does not hold numbers ({error}). If it holds categories, name it "
            "in categorical_features."
        ) from error
    if request.training:
        exact = [item for item in distinct if not isinstance(item, str | bytes)]
        require_distinct(np.array(exact, object), request.subject)
    return floats


def _as_numpy_time(item: Any) -> Any:
    if isinstance(item, np.generic):
        return item
    if hasattr(item, "to_timestamp"):
        # A period of pandas counts from its start.
        item = item.to_timestamp()
    if hasattr(item, "to_numpy"):
        # pandas keeps nanoseconds, and gives UTC.
        return item.to_numpy()
    if isinstance(item, dt.time):
        item = dt.datetime.combine(dt.date.min, item.replace(tzinfo=None)) - dt.datetime.min
    if isinstance(item, dt.timedelta):
        return np.timedelta64(item // _MICROSECOND, "us")
    if getattr(item, "tzinfo", None) is not None:
        item = item.astimezone(dt.UTC).replace(tzinfo=None)
    return np.datetime64(item, "us")
