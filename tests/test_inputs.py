"""Data on which tree libraries tend to go wrong, and data that must be refused."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import gpuboost as gb
from tests.datasets import messy_features, target_for
from tests.estimators import CLASSIFIERS, EVERY, KINDS, name_of
from tests.platforms import assert_same_model

X = messy_features(400, 5)
Y = target_for(X)
LABELS = target_for(X, 2)


def regressor(X=X, y=Y, weight=None, **parameters):
    return gb.GBDTRegressor(**{"n_estimators": 10, **parameters}).fit(X, y, weight)


@pytest.mark.parametrize(
    "column",
    [20240100 + LABELS, 1.7e9 + 30 * LABELS, 1e-8 * LABELS, 2**62 + 2**20 * LABELS, LABELS == 1],
)
def test_distinct_values_stay_distinct(column):
    assert gb.GBDTClassifier().fit(column[:, None], LABELS).score(column[:, None], LABELS) == 1


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x[:, None],
        lambda x: x[:, None].astype(object),
        lambda x: [[value, 0.5] for value in x.tolist()],
        lambda x: pd.DataFrame({"a": x, "b": 0.5}),
        lambda x: pd.DataFrame({"a": x.astype(object), "b": 0.5}),
    ],
)
def test_integers_that_float64_would_merge_are_refused(wrap):
    with pytest.raises(ValueError, match="float64 cannot tell apart"):
        regressor(wrap(2**62 + LABELS))


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e60, 0), (1, 1e9)])
def test_the_fit_follows_a_scaled_or_shifted_target(scale, shift):
    moved = regressor(y=Y * scale + shift, min_child_weight=10).predict(X)
    plain = regressor(min_child_weight=10).predict(X)
    np.testing.assert_allclose((moved - shift) / scale, plain, atol=1e-5)


@pytest.mark.parametrize("rows", [2000, 60_000])
@pytest.mark.parametrize("extreme", ["target", "weights"])
def test_extreme_rows_do_not_drown_the_others(rows, extreme):
    x = np.arange(rows) % 20.0
    y, weight = np.sin(x), np.ones(rows)
    if extreme == "target":
        x[0], y[0] = -1, 1e9
    else:
        x[:10], y[:10], weight[:10] = -1, np.arange(10), 1e6
    model = regressor(x[:, None], y, weight, n_estimators=100)
    np.testing.assert_allclose(model.predict(x[10:, None]), y[10:], atol=0.01)


def test_infinity_is_a_value_and_not_missing():
    x = np.tile([-np.inf, 0, 1, np.inf, np.nan], 20)[:, None]
    y = np.arange(100) % 5
    assert gb.GBDTClassifier().fit(x, y).score(x, y) == 1


def test_present_values_never_take_the_branch_of_missing_ones():
    x = np.tile([1, 2, np.nan], 20)[:, None]
    model = gb.GBDTClassifier().fit(x, np.isnan(x[:, 0]))
    assert model.predict([[100], [-100], [np.inf], [np.nan]]).tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize("cut", [20, 80])
def test_nan_first_seen_at_prediction_follows_the_heavier_child(cut):
    x = np.arange(100.0)[:, None]
    model = gb.GBDTClassifier().fit(x, x[:, 0] >= cut)
    assert model.predict([[np.nan]]) == (cut < 50)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.ndarray.tolist,
        pd.DataFrame,
        lambda X: X.astype(">f4"),
        lambda X: X.astype(object),
        lambda X: pd.DataFrame(X).astype("Float64"),
        lambda X: np.ma.array(np.nan_to_num(X, posinf=np.inf, neginf=-np.inf), mask=np.isnan(X)),
        lambda X: np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape),
        lambda X: np.rec.fromarrays([X, np.zeros(X.shape, np.int8)])["f0"],
    ],
)
def test_containers_and_layouts_give_the_same_model(convert):
    model = regressor(convert(X))
    assert_same_model(model, regressor())
    np.testing.assert_array_equal(model.predict(convert(X)), regressor().predict(X))


def test_an_arrow_table_with_null_booleans_gives_the_same_model():
    flags = [None, True, False, True] * (len(X) // 4)
    table = pytest.importorskip("pyarrow").table({"flag": flags, "x": X[:, 0]})
    assert_same_model(regressor(table), regressor(np.c_[np.array(flags, float), X[:, 0]]))


def test_strided_targets_and_weights_give_the_same_model():
    weight = np.linspace(1, 2, len(X))
    table = np.stack([Y, weight], axis=1)[::-1].copy()[::-1]
    assert_same_model(regressor(y=table[:, 0], weight=table[:, 1]), regressor(weight=weight))


def test_rows_of_weight_zero_are_as_if_dropped():
    kept = np.arange(len(X)) % 3 > 0
    parameters = {"max_bin": 16, "subsample": 0.7}
    weighted = regressor(weight=kept, **parameters)
    assert_same_model(weighted, regressor(X[kept], Y[kept], **parameters))


def test_whole_weights_equal_repeated_rows():
    weight = np.arange(len(X)) % 4
    repeated = regressor(np.repeat(X, weight, axis=0), np.repeat(Y, weight), max_bin=32)
    weighted = regressor(weight=weight, max_bin=32)
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-7)


@pytest.mark.parametrize("weight", [1 / len(X), 1e-8, 1e-200])
def test_tiny_weights_give_the_unweighted_fit(weight):
    weighted = regressor(weight=np.full(len(X), weight))
    np.testing.assert_allclose(weighted.predict(X), regressor().predict(X), atol=1e-7)


@pytest.mark.parametrize(
    "names", [[-1, 1], [1.0, 2.0], ["no", "yes"], [False, True], np.array(["a", "b"], object)]
)
def test_any_labels_are_encoded_alike_in_the_eval_set(names):
    def fit(y):
        return gb.GBDTClassifier(n_estimators=5).fit(X, y, eval_set=[(X[y == y[0]], y[y == y[0]])])

    model, plain = fit(np.asarray(names)[LABELS]), fit(LABELS)
    assert model.evals_result() == plain.evals_result()
    np.testing.assert_array_equal(model.predict(X), np.asarray(names)[plain.predict(X)])


@pytest.mark.parametrize("model", CLASSIFIERS, ids=name_of)
@pytest.mark.parametrize("names", [[-1, 1], [1, 2], ["no", "yes"]])
def test_any_labels_give_the_same_model(model, names):
    named, plain = (clone(model).fit(X, y) for y in (np.asarray(names)[LABELS], LABELS))
    np.testing.assert_array_equal(named.predict(X), np.asarray(names)[plain.predict(X)])


@pytest.mark.parametrize("model", EVERY, ids=name_of)
def test_a_rare_value_is_found_by_every_estimator(model):
    x = np.zeros((1_000_000, 1), np.float32)
    x[123_457::200_000] = 1
    model = clone(model)
    if isinstance(model, gb.GBDTClassifier):
        # Five rows of so rare a class have next to no hessian.
        model.set_params(min_child_weight=0, reg_lambda=0)
    assert model.fit(x, 100 * x[:, 0]).predict([[1], [0]]) @ [1, -1] > 60


def test_whole_numbers_held_as_objects_come_back_as_numbers():
    assert gb.GBDTClassifier(n_estimators=1).fit(X, LABELS.astype(object)).predict(X).dtype == int


def with_first(values, first):
    return np.array([first, *values[1:]])


FRAME = pd.DataFrame(X, columns=list("abcde"))
BAD_DATA = [
    ({"X": X[:0], "y": LABELS[:0]}, "0 sample"),
    ({"X": X[:, :0]}, "0 feature"),
    ({"X": X[:, 0]}, "Expected 2D array"),
    ({"y": LABELS[1:]}, "each of the 400 rows"),
    ({"y": np.stack([[LABELS] * 2] * 2).T}, "y should be a 1d array"),
    ({"y": with_first(LABELS, np.nan)}, "y contains NaN"),
    ({"y": with_first(LABELS, np.inf)}, "y contains NaN or infinity"),
    ({"y": with_first(LABELS, None)}, "NaN"),
    ({"y": pd.Series(with_first(LABELS, None), dtype="Int64")}, "missing"),
    ({"y": np.ma.masked_equal(LABELS, 0)}, "missing"),
    ({"sample_weight": with_first(LABELS, -1)}, "negative"),
    ({"sample_weight": with_first(LABELS, np.nan)}, "sample_weight contains NaN"),
    ({"sample_weight": with_first(LABELS, 1e31)}, "above the limit"),
    ({"sample_weight": LABELS * 0}, "zero for every row"),
    ({"sample_weight": LABELS[1:]}, "sample_weight should be"),
    ({"eval_set": (X, LABELS)}, "list of .X, y. pairs"),
    ({"eval_set": [(X[:, 1:], LABELS)]}, "4 features"),
    ({"eval_set": [(X, with_first(LABELS, np.nan))]}, r"y of eval_set\[0\] contains NaN"),
    ({"eval_set": [(X, LABELS)], "sample_weight_eval_set": []}, "has 0 entries"),
    ({"X": FRAME, "eval_set": [(FRAME[list("edca")], LABELS)]}, "lacks the column 'b'"),
]


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        (kind, *case)
        for kind in KINDS
        for case in BAD_DATA
        if "eval_set" not in case[0] or "GBDT" in kind.__name__
    ],
)
def test_bad_data_is_refused(kind, arguments, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(**{"X": X, "y": LABELS, **arguments})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": LABELS * 0}, "only one class"),
        ({"y": Y}, "continuous"),
        ({"y": with_first(LABELS.astype(str).astype(object), None)}, "only strings"),
        ({"y": [np.nan, *map(str, LABELS[1:])]}, "NaN"),
        ({"y": (np.nan, *map(str, LABELS[1:]))}, "NaN"),
        ({"sample_weight": LABELS}, "all rows of class 0"),
        ({"eval_set": [(X, LABELS + 1)]}, "the label 2"),
        ({"eval_set": [(X, LABELS.astype(str))]}, "the label '"),
    ],
)
def test_bad_labels_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        gb.GBDTClassifier().fit(**{"X": X, "y": LABELS, **arguments})
