"""Compare test scores with scikit-learn's at its defaults, averaged over seeds.

Run ``python -m benchmarks.accuracy FOLDER_OF_PARQUET_FILES``. A seed sets the split and the model.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.metrics import r2_score

from benchmarks.contenders import FAMILIES, contenders
from benchmarks.workloads import from_parquet, parquet_task


def score(train, data, seed, threads):
    """Return accuracy or R², in points."""
    predicted = train(data, threads, seed=seed)(data.X_test)
    if data.task == "regression":
        return 100 * r2_score(data.y_test, predicted)
    return 100 * np.mean(predicted.argmax(axis=1) == data.y_test)


def compare(path, family, options):
    scores = []
    for seed in range(options.seeds):
        data = from_parquet(path, seed)
        if family == "adaboost":
            # scikit-learn's refuses missing values.
            imputer = SimpleImputer().fit(data.X)
            data = data._replace(X=imputer.transform(data.X), X_test=imputer.transform(data.X_test))
        pair = contenders(family, "cpu").values()
        scores.append([score(train, data, seed, options.threads) for train in pair])
    ours, theirs = np.mean(scores, axis=0)
    return f"{ours:.1f} ({ours - theirs:+.1f})"


def main():
    families = [family for family in FAMILIES if family != "gbdt"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--families", nargs="+", choices=families, default=families)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=-1)
    options = parser.parse_args()
    print("| Data | Score |", " | ".join(options.families), "|")
    print("|---" * (len(options.families) + 2) + "|")
    for path in sorted(options.data.glob("*.parquet")):
        if (task := parquet_task(path)) != "ranking":
            cells = [compare(path, family, options) for family in options.families]
            kind = "R²" if task == "regression" else "accuracy"
            print(f"| {path.stem} | {kind} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
