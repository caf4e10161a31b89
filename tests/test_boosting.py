"""GBDT's sampling, several outputs, base margins, callbacks, continued fits and chosen defaults."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import gpuboost as gb
from gpuboost._backend import to_host
from gpuboost._data.dataset import Dataset
from gpuboost._data.folds import hold_out
from gpuboost.callbacks import (
    EarlyStopping,
    LearningRateScheduler,
    TrainingCallback,
    TrainingCheckPoint,
)
from tests.datasets import classes_of, messy_features, mixed_frame, target_for
from tests.estimators import output
from tests.platforms import assert_same_bits, assert_same_model, reference

X = messy_features(800, 5).clip(-9, 9)
Y = target_for(X)
NEW = messy_features(4000, 5, seed=1).clip(-9, 9)
NEW_Y = target_for(NEW, seed=1)
SAMPLED = {"subsample": 0.7, "colsample_bynode": 0.7, "max_depth": 3, "random_state": 3}


def test_one_side_sampling_keeps_large_gradients_and_unbiased_sums():
    rows = np.arange(20_000)
    is_large = rows % 10 == 0
    y = np.where(is_large, 100.0, 1.0)
    settings = {"n_estimators": 60, "learning_rate": 1e-9, "base_score": 0, "max_depth": 1}
    forest = gb.GBDTRegressor(sampling_method="goss", **settings).fit(is_large[:, None], y).forest_
    small, large = forest.cover.reshape(-1, 3)[:, 1:].T
    assert (large == 2000).all()
    assert small.mean() == pytest.approx(18_000, rel=0.01)
    # A ninth of the small ones are on top, and an eighth of the others count eight times.
    assert small.std() == pytest.approx(np.sqrt(16_000 * 7), rel=0.3)


def test_sampled_negatives_leave_probabilities_calibrated():
    random = np.random.default_rng(0)
    group = np.arange(60_000) % 3
    y = random.random(len(group)) < np.array([0.01, 0.05, 0.3])[group]
    model = gb.GBDTClassifier(n_estimators=150, learning_rate=0.1, negative_subsample=0.1)
    model.fit(group[:, None], y)
    shares = [y[group == each].mean() for each in range(3)]
    np.testing.assert_allclose(model.predict_proba([[0], [1], [2]])[:, 1], shares, rtol=0.03)
    assert model.forest_.cover[model.forest_.roots[100:-1]].std() > 10


@pytest.mark.parametrize("objective", [None, "reg:absoluteerror", "count:poisson"])
def test_several_outputs_are_several_fits(objective, platform):
    targets = np.exp(np.column_stack([Y, -Y / 2, np.roll(Y, 1)]) / 4)
    model = gb.GBDTRegressor(n_estimators=2, max_depth=3, objective=objective)
    with reference():
        singles = [clone(model).fit(X, y, eval_set=[(X, y)]) for y in targets.T]
    with platform() as backend:
        model.fit(*map(backend.asarray, (X, targets)), eval_set=[(X, targets)])
        predicted = to_host(model.predict(backend.asarray(X)))
    assert_same_bits(predicted, np.column_stack([each.predict(X) for each in singles]))
    ours, *theirs = (
        np.array(*each.evals_result()["validation_0"].values()) for each in (model, *singles)
    )
    power = 1 if objective else 2
    np.testing.assert_allclose(ours**power, np.mean(np.power(theirs, power), axis=0))


@pytest.mark.parametrize("objective", [None, "reg:gamma"])
def test_several_outputs_are_saved_and_exported(objective, tmp_path):
    runtime, treelite = pytest.importorskip("onnxruntime"), pytest.importorskip("treelite")
    model = gb.GBDTRegressor(n_estimators=3, objective=objective)
    expected = model.fit(X, np.exp(np.column_stack([Y, 2 - Y]) / 4)).predict(X)
    model.save(tmp_path / "model")
    assert_same_bits(gb.load(tmp_path / "model").predict(X), expected)
    session = runtime.InferenceSession(model.to_onnx().SerializeToString())
    for exported in (
        session.run(None, {"X": X.astype(float)})[0],
        treelite.gtil.predict(model.to_treelite(), X.astype(float))[..., 0],
        model.to_xgboost().inplace_predict(X),
    ):
        np.testing.assert_allclose(exported, expected, rtol=1e-5, atol=1e-5)
    with pytest.raises(ValueError, match="must have the 2 columns"):
        model.fit(X, expected, eval_set=[(X, expected[:, 0])])


@pytest.mark.parametrize("classes", [2, 3])
def test_a_base_margin_continues_where_another_model_ended(classes, platform):
    y, weight = classes_of(Y, classes), np.arange(len(Y)) % 4
    first, whole = (
        gb.GBDTClassifier(n_estimators=rounds, max_depth=2).fit(X, y, weight, eval_set=[(X, y)])
        for rounds in (2, 4)
    )
    with platform() as backend:
        base, rows = backend.asarray(first.decision_function(X)), backend.asarray(X)
        sets = {"eval_set": [(X, y)], "base_margin_eval_set": [base]}
        second = clone(first).fit(rows, y, weight, base_margin=base, **sets)
        results = [second.predict_proba(rows, base_margin=base)]
        results += list(second.staged_predict_proba(rows, base_margin=base))[-1:]
    for result in results:
        assert_same_bits(to_host(result), whole.predict_proba(X))
    (ours,), (theirs,) = (each.evals_result()["validation_0"].values() for each in (second, whole))
    assert ours == theirs[2:]


def test_a_base_margin_cannot_be_forgotten(tmp_path):
    model = gb.GBDTRegressor(n_estimators=2).fit(X, Y, base_margin=Y / 2)
    model.save(tmp_path / "model")
    for call in (
        lambda: gb.load(tmp_path / "model").predict(X),
        lambda: next(model.staged_predict(X)),
        lambda: model.predict(X, base_margin=Y[:5]),
        lambda: model.predict(X, base_margin=X[:, 1:3]),
        lambda: model.fit(X, Y, base_margin=Y, eval_set=[(X, Y)]),
        lambda: model.fit(X, Y, xgb_model=model),
        model.to_onnx,
    ):
        with pytest.raises(ValueError, match="base_margin"):
            call()


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (gb.GBDTClassifier(class_weight="balanced", **SAMPLED), 3),
        (gb.GBDTClassifier(sampling_method="goss", early_stopping_rounds=9, **SAMPLED), 2),
        (gb.GBDTRegressor(objective="reg:quantileerror", quantile_alpha=[0.2, 0.7], **SAMPLED), 0),
    ],
)
def test_a_fit_resumed_from_a_checkpoint_is_one_longer_fit(model, classes, platform, tmp_path):
    frame, y = mixed_frame(400)
    y = classes_of(y, classes) if classes else y
    saving = [TrainingCheckPoint(tmp_path / "saved", interval=2)]
    whole = clone(model).set_params(n_estimators=3, callbacks=saving)
    whole.fit(frame, y, eval_set=[(frame[:99], y[:99])])
    (path,) = (tmp_path / "saved").iterdir()
    with platform():
        resumed = clone(model).set_params(n_estimators=1)
        resumed.fit(frame.iloc[:, ::-1], y, eval_set=[(frame[:99], y[:99])], xgb_model=path)
    assert path.name == "model_2.gpuboost"
    assert_same_model(resumed, whole)
    assert resumed.evals_result() == whole.evals_result()


def test_continuing_takes_new_rows_and_leaves_the_first_model_alone():
    first = gb.GBDTRegressor(n_estimators=3).fit(X, Y)
    before = first.predict(NEW)
    second = clone(first).fit(NEW, NEW_Y, xgb_model=first)
    assert_same_bits(first.predict(NEW), before)
    assert_same_bits(second.predict(NEW, iteration_range=(0, 3)), before)
    assert second.score(NEW, NEW_Y) > first.score(NEW, NEW_Y)
    for model, y in [
        (gb.GBDTRegressor(), Y),
        (gb.GBDTClassifier(n_estimators=1), Y > 0),
        (gb.GBDTRegressor(n_estimators=1, objective="count:poisson"), abs(Y)),
        (gb.GBDTRegressor(n_estimators=1), np.column_stack([Y, Y])),
    ]:
        with pytest.raises(ValueError, match="xgb_model"):
            model.fit(X, y, xgb_model=first)


def test_callbacks_see_every_round_and_can_stop():
    events = []

    class Watcher(TrainingCallback):
        def before_training(self, model):
            events.append("start")

        def after_iteration(self, model, epoch, evals_log):
            score = mean_squared_error(Y, model.model().predict(X)) ** 0.5
            assert evals_log["validation_0"]["rmse"][epoch] == pytest.approx(score)
            events.append(epoch)
            return epoch == 2

        def after_training(self, model):
            events.append("end")

    model = gb.GBDTRegressor(n_estimators=9, callbacks=[Watcher()]).fit(X, Y, eval_set=[(X, Y)])
    assert events == ["start", 0, 1, 2, "end"]
    assert_same_model(model, gb.GBDTRegressor(n_estimators=3).fit(X, Y))


@pytest.mark.parametrize("objective", [None, "reg:absoluteerror"])
def test_a_schedule_sets_each_rounds_rate(objective):
    plain = gb.GBDTRegressor(n_estimators=1, objective=objective)
    first = clone(plain).set_params(learning_rate=0.9).fit(X, Y)
    second = clone(plain).set_params(learning_rate=0.2).fit(X, Y, xgb_model=first)
    for rates in ([0.9, 0.2], {0: 0.9, 1: 0.2}.get):
        model = clone(plain).set_params(n_estimators=2, callbacks=[LearningRateScheduler(rates)])
        assert_same_model(model.fit(X, Y), second)
    for rates in ([0.1], [0.1, np.nan]):
        with pytest.raises(ValueError, match="learning_rate"):
            model.set_params(callbacks=[LearningRateScheduler(rates)]).fit(X, Y)


def test_early_stopping_follows_the_named_curve():
    rule = EarlyStopping(3, metric_name="mae", data_name="validation_0", min_delta=0.01)
    model = gb.GBDTRegressor(n_estimators=99, eval_metric=["mae", "rmse"], callbacks=[rule])
    model.fit(X, Y, eval_set=[(NEW, NEW_Y), (X, Y)])
    curve = model.evals_result()["validation_0"]["mae"]
    assert (model.best_score, model.n_estimators_) == (curve[-4], len(curve) - 3)
    assert min(curve[-3:]) >= model.best_score - 0.01
    with pytest.raises(ValueError, match="data_name must be among"):
        model.set_params(callbacks=[EarlyStopping(3, data_name="test")]).fit(X, Y)


@pytest.mark.parametrize("objective", [None, "reg:absoluteerror"])
def test_held_out_rows_are_an_eval_set_that_never_trains(objective):
    grid = np.nan_to_num(X).round().clip(-1, 1)
    (held,) = hold_out(Dataset(grid, Y[None, :], None), 0.25, seed=0)
    model = gb.GBDTRegressor(
        n_estimators=99, max_depth=2, early_stopping_rounds=4, objective=objective
    )
    inside = clone(model).set_params(validation_fraction=0.25).fit(grid, Y)
    model.fit(np.delete(grid, held, 0), np.delete(Y, held), eval_set=[(grid[held], Y[held])])
    assert (len(held), inside.best_iteration) == (pytest.approx(200, abs=3), model.best_iteration)
    assert inside.best_score == pytest.approx(model.best_score)
    np.testing.assert_allclose(inside.predict(grid), model.predict(grid), atol=1e-7)


def test_early_stopping_works_inside_a_search():
    model = gb.GBDTClassifier(n_estimators=999, early_stopping_rounds=5)
    grid = {"gbdtclassifier__max_depth": [1, 4]}
    search = GridSearchCV(make_pipeline(FunctionTransformer(), model), grid, cv=2).fit(X, Y > 0)
    assert search.best_estimator_[-1].n_estimators_ < 200


@pytest.mark.parametrize("seed", range(10))
def test_folds_are_apart_and_leave_every_class(seed):
    random = np.random.default_rng(seed)
    labels = random.permutation(
        np.repeat(np.arange(7), [1, 1, 2, 2, 3, 40, random.integers(2, 200)])
    )
    marks, fraction = (labels == np.arange(7)[:, None]).astype(np.uint8), random.uniform(0.05, 0.5)
    folds = hold_out(Dataset(None, marks, None), fraction, seed, wanted_rows=10**6)
    assert len(folds) == min(int(1 / fraction), 4)
    assert len(set(np.concatenate(folds))) == sum(map(len, folds))
    for rows in folds:
        assert len(set(np.delete(labels, rows))) == 7
        assert abs((labels[rows] == 5).sum() - 40 * fraction) <= 3


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_chosen_defaults_beat_xgboosts_and_can_be_repeated(classes):
    kind, loss = (
        (gb.GBDTClassifier, log_loss) if classes else (gb.GBDTRegressor, mean_squared_error)
    )
    X, y = make_friedman1(5000, noise=2, random_state=0)
    (X, new), (y, new_y) = (
        np.split(x, [800]) for x in (X, classes_of(y, classes) if classes else y)
    )
    model, fixed = kind().fit(X, y), kind(n_estimators=100).fit(X, y)
    assert loss(new_y, output(model, new)) < 0.95 * loss(new_y, output(fixed, new))
    assert_same_model(model, kind(**model.chosen_params_).fit(X, y))
    assert (fixed.n_estimators_, fixed.chosen_params_["learning_rate"]) == (100, 0.3)


def test_noise_gets_few_rounds_and_tiny_data_gets_xgboosts_defaults():
    noise = np.random.default_rng(0).normal(size=len(X))
    assert gb.GBDTRegressor().fit(X, noise).predict(NEW).std() < 0.15
    assert_same_model(
        gb.GBDTRegressor().fit(X[:9], Y[:9]), gb.GBDTRegressor(n_estimators=100).fit(X[:9], Y[:9])
    )


@pytest.mark.parametrize("rare_rows", [1, 3, 12])
@pytest.mark.parametrize("common_classes", [1, 2])
def test_chosen_defaults_keep_rare_classes(rare_rows, common_classes):
    x = np.random.default_rng(0).normal(size=(3000, 4))
    y = np.where(x[:, 1] > 0, common_classes - 1, 0)
    x[:rare_rows, 0], y[:rare_rows] = 9, 5
    model = gb.GBDTClassifier().fit(x, y)
    rare = model.predict_proba(x)[:, -1]
    assert rare[rare_rows:].mean() < 0.005
    # A lone row cannot be held out, so nothing says that it is worth learning.
    assert rare[:rare_rows].mean() > (0.25 if rare_rows > 1 else 0)
