"""Compare GBDT's defaults with those of xgboost, LightGBM and CatBoost, given only the objective.

Run ``python -m benchmarks.defaults FOLDER_OF_PARQUET_FILES``. It needs catboost as well.
"""

import argparse
import time
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import xgboost
from scipy.stats import gmean
from sklearn import metrics

import gpuboost as gb
from benchmarks.workloads import from_parquet, listed_task

# The classifier, the regressor, its objective for counts, and the settings that all fits need.
LIBRARIES = {
    "gpuboost": (gb.GBDTClassifier, gb.GBDTRegressor, "count:poisson", {}),
    "xgboost": (
        xgboost.XGBClassifier,
        xgboost.XGBRegressor,
        "count:poisson",
        {"enable_categorical": True},
    ),
    "lightgbm": (lightgbm.LGBMClassifier, lightgbm.LGBMRegressor, "poisson", {"verbose": -1}),
    "catboost": (
        *(catboost.CatBoostClassifier, catboost.CatBoostRegressor, "Poisson"),
        {"verbose": False, "allow_writing_files": False},
    ),
}


def run(library, task, data):
    """Return the test loss and the seconds of the fit."""
    classifier, regressor, poisson, settings = LIBRARIES[library]
    X, X_test = data.X, data.X_test
    if library == "catboost":
        names = X.select_dtypes("category").columns.tolist()
        X, X_test = (
            each.assign(**{name: each[name].cat.codes for name in names}) for each in (X, X_test)
        )
        settings = {**settings, "cat_features": names}
    if task == "count":
        settings = {**settings, "objective": poisson}
    model = (regressor if data.task == "regression" else classifier)(**settings)
    start = time.perf_counter()
    model.fit(X, data.y)
    seconds = time.perf_counter() - start
    if data.task != "regression":
        probabilities = model.predict_proba(X_test).astype(float)
        return metrics.log_loss(
            data.y_test, probabilities / probabilities.sum(axis=1)[:, None]
        ), seconds
    loss = metrics.mean_poisson_deviance if task == "count" else metrics.root_mean_squared_error
    return loss(data.y_test, model.predict(X_test)), seconds


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.defaults", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    print("| Data |", " | ".join(LIBRARIES), "|\n" + "|---" * (len(LIBRARIES) + 1) + "|")
    table = []
    for path in sorted(options.data.glob("*.parquet")):
        if (task := listed_task(path)) != "ranking":
            splits = [from_parquet(path, seed, whole_table=True) for seed in options.seeds]
            table.append(
                [np.mean([run(name, task, data) for data in splits], axis=0) for name in LIBRARIES]
            )
            cells = (f"{loss:.5g} in {seconds:.2f} s" for loss, seconds in table[-1])
            print(f"| {path.stem} |", " | ".join(cells), "|", flush=True)
    losses, seconds = np.moveaxis(table, 2, 0)
    totals = zip(gmean(losses / losses[:, :1]), seconds.sum(axis=0), strict=True)
    print(
        "| Geometric mean over ours, and total |",
        " | ".join("{:.3f} in {:.1f} s".format(*each) for each in totals),
        "|",
    )


if __name__ == "__main__":
    main()
