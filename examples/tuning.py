"""Learning rate against the number of rounds, and gamma against leaves and prediction time."""

import argparse
import timeit

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split

import gpuboost as gb

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parquet", nargs="?", help="a table to use in place of synthetic data")
parser.add_argument("--target", default="target", help="its column to predict")
parser.add_argument("--rows", type=int, default=20_000, help="of the synthetic data")
parser.add_argument("--output", default="tuning.png")
options = parser.parse_args()

if options.parquet:
    X = pd.read_parquet(options.parquet)
    y = X.pop(options.target)
else:
    X, y = map(pd.DataFrame, make_friedman1(options.rows, noise=1, random_state=0))
    y = y[0]
has_classes = y.nunique() == 2 or not pd.api.types.is_numeric_dtype(y)
kind = gb.GBDTClassifier if has_classes else gb.GBDTRegressor
X, X_valid, y, y_valid = train_test_split(X, y, random_state=0, stratify=y if has_classes else None)
figure, (by_rate, by_gamma) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")

print("Rate  Best round  Validation loss")
for rate in (1.0, 0.3, 0.1, 0.03):
    model = kind(n_estimators=3000, learning_rate=rate, early_stopping_rounds=50)
    model.fit(X, y, eval_set=[(X_valid, y_valid)])
    ((metric, curve),) = model.evals_result()["validation_0"].items()
    by_rate.plot(range(1, len(curve) + 1), curve, label=f"rate {rate}")
    print(f"{rate:4}  {model.best_iteration:10}  {model.best_score:15.4f}")
by_rate.set(xscale="log", xlabel="Rounds", ylabel=f"Validation {metric}")
by_rate.legend()

# Gains are in units of the loss, so gamma must follow the scale of a regression target.
unit = 1.0 if has_classes else y.var()
print("\n   Gamma  Leaves  Predict, ms  Validation loss")
for gamma in (unit * step for step in (0, 0.1, 0.3, 1, 3, 10, 30)):
    model = kind(n_estimators=200, learning_rate=0.1, gamma=gamma)
    model.fit(X, y, eval_set=[(X_valid, y_valid)])
    leaves = (model.trees_to_dataframe().left < 0).sum()
    milliseconds = 1000 * min(timeit.repeat(lambda m=model: m.predict(X_valid), number=1))
    loss = model.evals_result()["validation_0"][metric][-1]
    by_gamma.scatter(leaves, milliseconds, label=f"gamma {gamma:.3g}, {metric} {loss:.4g}")
    print(f"{gamma:8.3g}  {leaves:6}  {milliseconds:11.2f}  {loss:15.4f}")
by_gamma.set(xlabel="Leaves in 200 rounds", ylabel="Prediction time, ms", ylim=0)
by_gamma.legend()
figure.savefig(options.output)
