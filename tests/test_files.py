"""Model files and pickles: what they keep, and what becomes of damaged ones."""

import hashlib
import json
import os
import pickle
import re
import struct
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.linear_model import Ridge

import gpuboost as gb
from tests.datasets import classes_of, mixed_frame
from tests.estimators import EVERY, fit, name_of, output
from tests.platforms import assert_same_bits, assert_same_model

FRAME, Y = mixed_frame(900)
RELEASED = Path(__file__).with_name("released")
every = pytest.mark.parametrize("model", EVERY, ids=name_of)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.gpuboost"


def reloaded(model, path):
    model.save(path)
    return gb.load(path)


def public_state(model):
    names = [
        name for name in dir(model) if re.fullmatch(r"[a-z]\w*_", name) and hasattr(model, name)
    ]
    state = {
        name: getattr(model, name) for name in set(names) - {"forest_", "estimator_", "estimators_"}
    }
    return state | {"parameters": repr(model), "member": repr(getattr(model, "estimator_", None))}


@every
def test_a_file_keeps_everything(model, path):
    options = {"oob_score": True, "bootstrap": True} if hasattr(model, "oob_score") else {}
    y = np.array(["low", "mid", "high"], object)[classes_of(Y, 3)] if is_classifier(model) else Y
    model = clone(model).set_params(random_state=7, categorical_features=["count"], **options)
    loaded = reloaded(model.fit(FRAME, y, np.arange(len(y)) % 4), path)
    assert type(loaded) is type(model)
    assert_same_model(loaded, model)
    assert_same_bits(output(loaded, FRAME[FRAME.columns[::-1]]), output(model, FRAME))
    np.testing.assert_equal(public_state(loaded), public_state(model))
    before = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == before


@every
def test_pickle_and_joblib_keep_the_model_on_the_host(model, path, platform):
    X = np.random.default_rng(0).random((12, 2))
    with platform() as backend:
        model = fit(model, backend.asarray(X), X[:, 0], classes=2)
        output(model, backend.asarray(X))
    data = pickle.dumps(model)
    assert not re.search(rb"cupy\.|array_api_strict", data)
    joblib.dump(model, path)
    for loaded in (pickle.loads(data), joblib.load(path, mmap_mode="r")):
        assert_same_bits(output(loaded, X), output(model, X))


@pytest.mark.parametrize(
    "labels",
    [
        [False, True],
        np.uint8([3, 9]),
        np.float32([1, 2]),
        ["é", "$a$"],
        [b"a", b"b"],
        [-(2**62), 2**62 + 1],
    ],
)
def test_labels_keep_their_type(labels, path):
    model = gb.DecisionTreeClassifier().fit([[0], [1]], np.asarray(labels))
    assert_same_bits(reloaded(model, path).predict([[0], [1]]), np.asarray(labels))


def test_training_goes_on_from_a_file(path):
    forest = gb.RandomForestClassifier(2, warm_start=True, oob_score=True, class_weight={True: 3})
    loaded = reloaded(forest.fit(FRAME, Y > 1), path).set_params(n_estimators=5).fit(FRAME, Y > 1)
    assert_same_model(loaded, clone(loaded).fit(FRAME, Y > 1))
    boosted = gb.AdaBoostRegressor(gb.DecisionStumpRegressor(), n_estimators=3).fit(FRAME, Y)
    weights = [
        list(each.staged_sample_weights(FRAME, Y)) for each in (boosted, reloaded(boosted, path))
    ]
    np.testing.assert_array_equal(*weights)


def test_a_generator_is_saved_as_the_seed_that_it_gave(path):
    model = gb.RandomForestRegressor(2, random_state=np.random.default_rng(0)).fit(FRAME, Y)
    assert_same_model(reloaded(model, path).fit(FRAME, Y), model)


def test_early_stopping_holds_in_the_file(path):
    model = gb.GBDTRegressor(learning_rate=1, early_stopping_rounds=3)
    loaded = reloaded(model.fit(FRAME[:600], Y[:600], eval_set=[(FRAME[600:], Y[600:])]), path)
    assert len(loaded.forest_) == loaded.best_iteration + 1 == model.best_iteration + 1 < 90
    assert (loaded.evals_result(), loaded.best_score) == (model.evals_result(), model.best_score)


class Subclass(gb.GBDTRegressor):
    pass


@pytest.mark.parametrize("model", [gb.BaggingRegressor(Ridge()), Subclass()], ids=name_of)
def test_models_that_need_code_are_refused(model, path):
    with pytest.raises(ValueError, match="Use pickle"):
        model.fit([[0], [1]], [0, 1]).save(path)
    assert not any(path.parent.iterdir())


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    model = fit(EVERY[1], FRAME, Y)
    path.write_bytes(b"old")

    def fail(_):
        raise OSError("No space left")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (b"old", [path])


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_saving_keeps_a_files_permissions_and_follows_links(path):
    path.touch(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    fit(EVERY[1], FRAME, Y).save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert gb.load(path).n_features_in_ == FRAME.shape[1]


def test_truncated_altered_newer_and_foreign_files_say_so(path):
    gb.DecisionStumpRegressor().fit([[0], [1]], [0, 1]).save(path)
    data = path.read_bytes()
    cases = [(data[:size], "truncated") for size in range(len(data))]
    cases += [
        (data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :], "altered") for at in range(len(data))
    ]
    cases += [(data + b"\0", "altered"), (pickle.dumps(print), "not a gpuboost model")]
    cases += [(data[:8] + struct.pack("<Q", 2) + data[16:], "format 2, newer")]
    for damaged, message in cases:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=message):
            gb.load(path)


def signed(text, arrays):
    """Write the documented layout, with a checksum that holds."""
    body = (
        struct.pack("<8sQQQ", b"GPUBOOST", 1, len(text), 64 + len(text) + len(arrays))
        + text
        + arrays
    )
    return body + hashlib.sha256(body).digest()


def places(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree[:8]):
        yield tree, key
        if isinstance(value, dict | list):
            yield from places(value)


@every
def test_files_damaged_under_a_good_checksum_raise_or_predict(model, path):
    fit(
        model, FRAME[:500], Y[:500], **({"max_depth": 3} if hasattr(model, "max_depth") else {})
    ).save(path)
    data = path.read_bytes()
    (size,) = struct.unpack_from("<Q", data, 16)
    assert signed(data[32 : 32 + size], data[32 + size : -32]) == data
    random, refused = np.random.default_rng(0), 0
    rubbish = [None, -1, 0, 1, 2**31, 10**30, 0.5, np.nan, "x", "|O", "<i4", [], [[]], {}, True]
    for _ in range(250):
        header, arrays = (
            json.loads(data[32 : 32 + size]),
            np.frombuffer(data[32 + size : -32], np.int32).copy(),
        )
        if random.random() < 0.5:
            choices = list(places(header))
            parent, key = choices[random.integers(len(choices))]
            parent[key] = rubbish[random.integers(len(rubbish))]
        else:
            name = random.choice(["roots", "feature", "threshold", "missing_left", "left", "value"])
            entry = header["forest"][name]
            at = entry["offset"] // 4 + random.integers(entry["shape"][0])
            arrays[at] = random.choice([-(2**31), -1, 0, 1, 2, 3, 7, 999, 2**31 - 1])
        path.write_bytes(signed(json.dumps(header).encode(), arrays.tobytes()))
        try:
            assert len(gb.load(path).predict(FRAME[:40])) == 40
        except ValueError:
            refused += 1
    assert 80 < refused < 250


def test_a_tree_with_more_thresholds_than_bins_is_refused(path):
    X = np.random.default_rng(0).random((900, 2))
    model = gb.DecisionTreeRegressor().fit(X, Y)
    model.forest_ = replace(model.forest_, threshold=np.arange(len(model.forest_.left)) * 1.0)
    with pytest.raises(ValueError, match="more than 254 thresholds"):
        reloaded(model, path)


@pytest.mark.parametrize("name", [*map(name_of, EVERY), "GBDTRanker"])
def test_released_files_predict_as_they_did(name):
    rows = pd.read_csv(RELEASED / "rows.csv", parse_dates=["day"])
    expected = json.loads((RELEASED / "outputs.json").read_text())[name]
    assert output(gb.load(RELEASED / f"{name}.gpuboost"), rows).tolist() == expected


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
def test_a_pickle_from_the_first_release_predicts_and_saves(path):
    model, X, expected = pickle.loads((RELEASED / "0.1.0.pickle").read_bytes())
    assert_same_bits(model.predict_proba(X), expected)
    assert_same_bits(reloaded(model, path).predict_proba(X), expected)
