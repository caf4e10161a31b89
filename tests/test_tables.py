"""Tables, times, names and limits, through the path that all estimators share."""

import datetime as dt
import decimal

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gpuboost as gb
from gpuboost._kernels.cpu import CpuKernels
from tests.datasets import mixed_frame
from tests.estimators import CLASSIFIERS, EVERY, fit, name_of, output
from tests.platforms import assert_same_bits, assert_same_model

pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
FRAME, Y = mixed_frame(1500)
LIBRARIES = {"pandas": lambda frame: frame, "arrow": pa.table, "polars": pl.from_pandas}
every = pytest.mark.parametrize("model", EVERY, ids=name_of)
tree = gb.DecisionTreeRegressor()


def as_polars(frame):
    """polars has categories only of text."""
    return pl.from_pandas(frame.astype({"size": "Int64"}))


@every
def test_a_table_gives_the_same_bits_from_every_library(model):
    chunked = pa.concat_tables([pa.table(FRAME[:700]), pa.table(FRAME[700:])])
    enums = as_polars(FRAME).with_columns(
        pl.col("colour").cast(pl.String).cast(pl.Enum(list("éhgfedcbaz")))
    )
    arrow_backed = pa.table(FRAME).to_pandas(types_mapper=pd.ArrowDtype)
    forms = [
        pa.record_batch(FRAME),
        chunked,
        as_polars(FRAME),
        enums,
        arrow_backed,
        FRAME.astype(object),
    ]
    expected = fit(model, FRAME, Y)
    for table in forms:
        assert_same_model(fit(model, table, Y, categorical_features=["size"]), expected)
        assert_same_bits(output(expected, table), output(expected, FRAME))


def test_arrays_and_lists_with_marked_columns_equal_the_table():
    expected = fit(tree, FRAME, Y)
    for X in (FRAME.to_numpy(object), FRAME.to_numpy(object).tolist()):
        assert_same_model(fit(tree, X, Y, categorical_features=[0, 2, 3]), expected)
        assert_same_bits(expected.predict(X), expected.predict(FRAME))


@every
def test_columns_are_matched_by_name(model):
    model = fit(model, FRAME, Y)
    shuffled = FRAME[FRAME.columns[::-1]].assign(unrelated=[[1]] * len(FRAME))
    assert_same_bits(output(model, shuffled), output(model, FRAME))
    assert model.feature_names_in_.tolist() == FRAME.columns.tolist()
    with pytest.raises(ValueError, match="X lacks the column 'shop'"):
        model.predict(FRAME.drop(columns="shop"))


def test_numbered_columns_and_eval_sets_are_matched_by_name_too():
    X = pd.DataFrame(np.random.default_rng(0).random((200, 2)))
    model = gb.GBDTRegressor(n_estimators=3).fit(X, X[0], eval_set=[(X, X[0]), (X[[1, 0]], X[0])])
    assert model.evals_result()["validation_0"] == model.evals_result()["validation_1"]


@every
@pytest.mark.parametrize("library", LIBRARIES)
def test_one_row_of_nothing_but_nulls_is_missing(model, library):
    model = fit(model, FRAME, Y)
    typed = FRAME[:1].mask(np.ones((1, FRAME.shape[1]), bool))
    for filler in (None, np.nan):
        untyped = LIBRARIES[library](pd.DataFrame([dict.fromkeys(FRAME.columns, filler)]))
        assert np.isnan(model.encode(untyped)).all()
        assert_same_bits(output(model, untyped), output(model, typed))


@pytest.mark.parametrize("model", CLASSIFIERS, ids=name_of)
@pytest.mark.parametrize(
    "hold",
    [
        lambda x: pd.DataFrame({"a": pd.array(x, "Int8")}),
        lambda x: pd.DataFrame({"a": pd.array(x, "boolean")}),
        lambda x: pd.DataFrame({"a": np.array([pd.NA if v is None else v for v in x], object)}),
        lambda x: pd.DataFrame({"a": [v if v is None else decimal.Decimal(v) for v in x]}),
        lambda x: pl.DataFrame({"a": x}),
        lambda x: pl.DataFrame({"a": x}).cast(pl.Decimal(5, 2)),
        lambda x: pl.DataFrame({"a": x}).cast(pl.Int128),
        lambda x: pa.table({"a": x}),
        lambda x: np.ma.masked_equal([[7 if v is None else v] for v in x], 7),
        lambda x: np.array([[pd.NA if v is None else v] for v in x]),
        lambda x: [[v] for v in x],
    ],
)
def test_every_kind_of_null_is_missing(model, hold):
    x, y = [0, 1, None] * 20, np.array([0.0, 1, 2] * 20)
    expected = fit(model, np.array(x, float)[:, None], y)
    assert_same_model(fit(model, hold(x), y), expected)
    assert (
        expected.predict(hold(x)).tolist() == expected.predict(np.array(x, float)[:, None]).tolist()
    )


TIMES = pd.Timestamp("1969-12-31 23:59:00") + pd.to_timedelta(np.arange(80) * 1501, "ms")


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
@pytest.mark.parametrize(
    "times",
    [TIMES, TIMES + pd.Timedelta(days=20_000), TIMES.tz_localize("Asia/Tokyo"), TIMES - TIMES[40]],
    ids=["old", "recent", "zoned", "durations"],
)
def test_a_time_means_the_same_in_any_unit(library, unit, times):
    y = np.arange(80.0) % 7
    model = fit(tree, pd.DataFrame({"t": times.as_unit("ms")}), y)
    other = times.tz_convert("America/Lima") if getattr(times, "tz", None) else times
    for column in (other.as_unit(unit), pd.Series(other.to_list(), dtype=object)):
        table = LIBRARIES[library](pd.DataFrame({"t": column}))
        assert_same_model(fit(tree, table, y), model)
        assert model.predict(table).tolist() == y.tolist()


def test_dates_are_midnights_and_clock_times_are_seconds():
    days = [dt.date(1500, 1, 1), dt.date(1970, 1, 2), None, dt.date(9999, 1, 1)]
    expected = [np.nan if day is None else (day - dt.date(1970, 1, 1)).days * 86400 for day in days]
    clocks, y = [dt.time(0, 1, 2, 500_000), None, dt.time(23), dt.time(0)], np.arange(4)
    for make in (pd.DataFrame, pl.DataFrame, pa.table):
        table = make({"day": days, "clock": clocks})
        encoded = fit(tree, table, y).encode(table)
        np.testing.assert_array_equal(encoded.T, [expected, [62.5, np.nan, 82800, 0]])
    array = np.array(days, "M8[D]")[:, None]
    np.testing.assert_array_equal(
        fit(tree, array, y).encode(array.astype("M8[ms]"))[:, 0], expected
    )


def test_periods_count_from_their_start():
    months = pd.period_range("2020-01", periods=5, freq="M")
    periods, starts = (pd.DataFrame({"a": held}) for held in (months, months.to_timestamp()))
    assert_same_model(fit(tree, periods, np.arange(5)), fit(tree, starts, np.arange(5)))


def column(*values, dtype=None):
    return pd.DataFrame({"a": pd.Series(values, dtype=dtype)})


NOON = pd.Timestamp("2024-01-01 12:00")


@pytest.mark.parametrize(
    ("trained", "later", "message"),
    [
        (column(1, 2), column("1", "2"), "is a category, and was a number"),
        (column("1", "2"), column(1, 2), "text levels where training had numbers, or the reverse"),
        (column(1, 2, dtype="category"), column("1"), "text levels"),
        (column(NOON, NOON), column(1.7e9), "is a number, and was a date"),
        (column(NOON, NOON), column(NOON.tz_localize("UTC")), "with a time zone"),
        (column(NOON, NOON), column(NOON - NOON), "is a duration"),
        (column("x", "y"), scipy.sparse.csr_array([[1.0]]), "sparse matrix cannot"),
    ],
)
def test_a_column_that_changes_its_kind_is_an_error(trained, later, message):
    with pytest.raises(ValueError, match=f"Column (0|'a') of X .*{message}"):
        fit(tree, trained, [0, 1]).predict(later)


@pytest.mark.parametrize(
    ("X", "marked", "message"),
    [
        (column(1, "x"), None, "'a' of X mixes"),
        (column(*["x"] * 200, 1)[-2:], None, "'a' of X mixes"),
        (column(NOON, 3), None, "'a' of X mixes"),
        (column(NOON.as_unit("ns"), NOON + pd.Timedelta(1)), None, "distinct times"),
        (column(2**62, 2**62 + 1, dtype="Int64"), None, "float64 cannot tell apart"),
        (pl.DataFrame({"a": [2**62, None, 2**62 + 1]}), None, "float64 cannot tell apart"),
        (pl.DataFrame({"a": [[1], [2]]}), None, "Give each of its parts a column"),
        (column(1j, 2j), None, "'a' of X does not hold numbers"),
        (pd.DataFrame([[1, 2], [3, 4]], columns=["a", "a"]), None, "unique column names"),
        ([[1.5, "x"], [2.5, "y"]], None, "Column 1 of X .* categorical_features"),
        (np.zeros((2, 1), "m8[M]"), None, "no fixed length"),
        (column(1, 2), ["b"], "has 'b', which is no column"),
        (column(1, 2), [1], "has 1, which is no column"),
        (column(1, 2), [True, False], "2 flags for 1 columns"),
        (column(1, 2), "a", "categorical_features must be"),
    ],
)
def test_ambiguous_columns_are_named(X, marked, message):
    with pytest.raises(ValueError, match=message):
        fit(tree, X, np.arange(len(X)), categorical_features=marked)


@pytest.mark.parametrize("seed", range(40))
def test_any_dtype_and_layout_gives_the_model_of_plain_floats(seed):
    random = np.random.default_rng(seed)
    dtype = np.dtype(random.choice(list("?bBhHiIqQefdg"))).newbyteorder(random.choice(["<", ">"]))
    rows, features = random.integers(2, 300), random.integers(1, 40)
    base = random.integers(0, 100, (2 * rows, 2 * features)).astype(
        dtype, order=random.choice(["C", "F"])
    )
    X = base[:: random.choice([1, 2, -2]), :: random.choice([1, 2, -1])][:rows, :features]
    X = np.broadcast_to(X[:, :1], X.shape) if seed % 10 == 0 else X
    X.setflags(write=False)
    model, y = EVERY[random.integers(len(EVERY))], X[:, 0].astype(float) + random.random(rows)
    marked = [0] if seed % 3 == 0 else None
    plain = np.array(X, np.float64, order="C")
    expected = fit(model, plain, y, categorical_features=marked)
    assert_same_model(fit(model, X, y, categorical_features=marked), expected)
    assert_same_bits(output(expected, X), output(expected, plain))


def test_the_callers_data_is_left_as_it_was():
    X = np.c_[np.arange(900.0) % 300, np.arange(900) % 7 * 10]
    for held in (X, pd.DataFrame(X)):
        before = held.copy()
        fit(tree, held, X[:, 0], categorical_features=[0, 1]).predict(held)
        np.testing.assert_array_equal(held, before)


@every
def test_input_past_a_limit_is_refused_by_name(model):
    tall, wide = (np.broadcast_to(np.int8(0), shape) for shape in [(2**30, 1), (2, 2**21 + 1)])
    for X, message in [(tall, "1,073,741,824 rows"), (wide, "2,097,153 columns")]:
        with pytest.raises(ValueError, match=f"{message}, and the limit is"):
            model.fit(X, [0, 1])


def test_classes_depth_and_levels_have_limits(monkeypatch):
    with pytest.raises(ValueError, match="10,001 classes, and the limit is 10,000"):
        gb.GBDTClassifier().fit(np.zeros((10_001, 1)), np.arange(10_001))
    with pytest.raises(ValueError, match=r"max_depth must be .* 1073741823"):
        gb.GBDTRegressor(max_depth=2**30).fit(FRAME, Y)
    monkeypatch.setattr("gpuboost._data.schema.MAX_LEVELS", 99)
    with pytest.raises(ValueError, match=r"'shop' of X has \d+ levels, and the limit is 99"):
        fit(tree, FRAME, Y)


def test_running_out_of_gpu_memory_says_how_much_was_needed(monkeypatch):
    error = pytest.importorskip("cupy").cuda.memory.OutOfMemoryError(2 * 10**9, 15 * 10**9)

    def fail(*_):
        raise error

    monkeypatch.setattr(CpuKernels, "interleave", fail)
    with pytest.raises(MemoryError, match="at least 17,000 MB"):
        fit(tree, FRAME, Y)
