"""Each library at matched settings.

GBDT has 100 rounds, depth 6, rate 0.1, L2 penalty 1, and 255 or 256 bins. The other families have
scikit-learn's defaults, and 100 members where they have any.
A contender takes a workload and a thread count, trains, and returns its prediction function.
Peers use their native interfaces, which are their fastest.
"""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.variants import settings_for
from benchmarks.workloads import options_of, parquet_task

ROUNDS, DEPTH, RATE = 100, 6, 0.1
FAMILIES = {
    "gbdt": "GBDT",
    "stump": "DecisionStump",
    "tree": "DecisionTree",
    "adaboost": "AdaBoost",
    "bagging": "Bagging",
    "forest": "RandomForest",
    "extra-trees": "ExtraTrees",
}


def _classes(data):
    return {"num_class": int(data.y.max()) + 1} if data.task == "multiclass" else {}


def _xgboost_rate(data):
    """In ranking, xgboost's hessians and ours are twice LightGBM's. This evens out the steps."""
    return 2 * RATE if data.task == "ranking" else RATE


def _predictor(model, data, **arguments):
    model.fit(data.X, data.y, **arguments)
    return getattr(model, "predict_proba", model.predict)


def _watched(data):
    """Return the validation set, if the workload scores one after every round."""
    rows = len(data.y) // 4
    return [(data.X_test[:rows], data.y_test[:rows])] if "auc" in data.options else []


def gpuboost(data, threads, backend="numpy"):
    import gpuboost as gb

    kinds = {"regression": gb.GBDTRegressor, "ranking": gb.GBDTRanker}
    model = kinds.get(data.task, gb.GBDTClassifier)(
        n_estimators=ROUNDS, max_depth=DEPTH, n_jobs=threads, backend=backend
    ).set_params(learning_rate=_xgboost_rate(data), **settings_for("gpuboost", data.options))
    queries = {} if data.qid is None else {"qid": data.qid}
    return _predictor(model, data, eval_set=_watched(data), **queries)


def xgboost(data, threads, device="cpu"):
    import xgboost as xgb

    objective = {
        "regression": "reg:squarederror",
        "binary": "binary:logistic",
        "multiclass": "multi:softprob",
        "ranking": "rank:ndcg",
    }[data.task]
    settings = {"objective": objective, "max_depth": DEPTH, "tree_method": "hist"}
    settings |= {"eta": _xgboost_rate(data), "nthread": threads, "device": device, **_classes(data)}
    settings |= settings_for("xgboost", data.options)
    custom = settings.pop("objective") if callable(settings["objective"]) else None
    build = partial(xgb.QuantileDMatrix, nthread=threads, enable_categorical=True)
    matrix = build(data.X, data.y, qid=data.qid)
    booster = xgb.train(
        settings,
        matrix,
        ROUNDS,
        evals=[(build(*pair, ref=matrix), "valid") for pair in _watched(data)],
        obj=custom and (lambda margin, _: custom(data.y, margin)),
        verbose_eval=False,
    )
    if device == "cuda" and isinstance(data.X, np.ndarray):
        import cupy

        # Given host input, a GPU booster would take a slower path through a DMatrix.
        return lambda X: booster.inplace_predict(cupy.asarray(X)).get()
    return booster.inplace_predict


def lightgbm(data, threads, **variant):
    import lightgbm as lgb

    objective = "lambdarank" if data.task == "ranking" else data.task
    settings = {"objective": objective, "max_depth": DEPTH, "num_leaves": 2**DEPTH}
    settings |= {"learning_rate": RATE, "lambda_l2": 1, "num_threads": threads, "verbose": -1}
    settings |= {"min_data_in_leaf": 1, "min_sum_hessian_in_leaf": 1, **_classes(data), **variant}
    settings |= settings_for("lightgbm", data.options)
    if callable(custom := settings["objective"]):
        settings["objective"] = lambda margin, _: custom(data.y, margin)
    sizes = None if data.qid is None else np.unique(data.qid, return_counts=True)[1]
    rows = lgb.Dataset(data.X, data.y, group=sizes)
    watched = [rows.create_valid(*pair) for pair in _watched(data)]
    booster = lgb.train(settings, rows, ROUNDS, watched)
    return partial(booster.predict, num_threads=1 if "onerow" in data.options else threads)


def _few_levelled(X):
    """scikit-learn takes up to 255 levels, and reads the rest as numbers if they are such."""
    columns = X.select_dtypes("category") if hasattr(X, "select_dtypes") else []
    return [name for name in columns if X[name].nunique() <= 255] or None


def scikit_learn(data, threads):
    """It takes its thread count from OMP_NUM_THREADS, which the runner sets."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    regression = data.task == "regression"
    model = (HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier)(
        max_iter=ROUNDS,
        max_depth=DEPTH,
        max_leaf_nodes=None,
        learning_rate=RATE,
        l2_regularization=1,
        min_samples_leaf=1,
        early_stopping=False,
        categorical_features=_few_levelled(data.X),
    ).set_params(**settings_for("scikit_learn", data.options))
    for X, y in _watched(data):
        model.set_params(early_stopping=True, n_iter_no_change=ROUNDS)
        return _predictor(model, data, X_val=X, y_val=y)
    return _predictor(model, data)


def _like_scikit_learn(model, data, threads, seed):
    wanted = {"n_estimators": ROUNDS, "n_jobs": threads, "random_state": seed}
    model.set_params(**{name: wanted[name] for name in wanted.keys() & model.get_params()})
    return _predictor(model, data)


def _class_name(family, data):
    return FAMILIES[family] + ("Regressor" if data.task == "regression" else "Classifier")


def gpuboost_family(data, threads, family, backend, seed=0):
    import gpuboost as gb

    model = getattr(gb, _class_name(family, data))(backend=backend)
    if family == "stump" and data.task != "regression":
        model.set_params(criterion="gini")
    return _like_scikit_learn(model, data, threads, seed)


def scikit_learn_family(data, threads, family, seed=0):
    """It runs on the host, so beside a GPU it stands for what a user would otherwise do."""
    from sklearn import ensemble, tree

    name = _class_name(family, data).replace("Stump", "Tree")
    model = getattr(tree if "Decision" in name else ensemble, name)()
    if family == "stump":
        model.set_params(max_depth=1)
    return _like_scikit_learn(model, data, threads, seed)


def contenders(family, device, workload=""):
    if family == "gbdt":
        ranks = workload.endswith(".parquet") and parquet_task(Path(workload)) == "ranking"
        options = ("ranking",) if ranks else options_of(workload)
        return {
            name: train
            for name, train in _GBDT[device].items()
            if settings_for(name.removesuffix("-quantised").replace("-", "_"), options) is not None
        }
    backend = "cupy" if device == "cuda" else "numpy"
    return {
        "gpuboost": partial(gpuboost_family, family=family, backend=backend),
        "scikit-learn": partial(scikit_learn_family, family=family),
    }


_GBDT = {
    "cpu": {
        "gpuboost": gpuboost,
        "xgboost": xgboost,
        "lightgbm": lightgbm,
        "lightgbm-quantised": partial(lightgbm, use_quantized_grad=True, num_grad_quant_bins=16),
        "scikit-learn": scikit_learn,
    },
    "cuda": {
        "gpuboost": partial(gpuboost, backend="cupy"),
        "xgboost": partial(xgboost, device="cuda"),
    },
}
