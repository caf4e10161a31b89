"""Predict which customers buy again, end to end. The data is synthetic: no customer is real."""

import argparse
import timeit

import numpy as np
import pandas as pd
import xgboost
from scipy.special import expit
from sklearn.inspection import permutation_importance
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.utils import compute_sample_weight

import gpuboost as gb

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=850_000)
rows = parser.parse_args().rows
random = np.random.default_rng(0)

# A hidden loyalty drives both the history and the next purchase. A tenth have no history.
loyalty, is_new = random.normal(size=rows), random.random(rows) < 0.1
history = pd.DataFrame(
    {
        "orders": 1 + random.poisson(np.exp(0.5 + 0.6 * loyalty)),
        "days_since_order": random.exponential(60 * np.exp(-0.5 * loyalty)),
        "mean_basket": random.lognormal(3.5 + 0.1 * loyalty, 0.6),
        "returned_share": random.beta(1, 9, rows),
        **{f"spend_{n}": random.gamma(0.5, np.exp(2 + 0.1 * loyalty)) for n in range(20)},
    }
)
visit = pd.DataFrame(
    {
        "pages_viewed": random.poisson(np.exp(1.5 + 0.3 * loyalty)),
        "discount": random.choice([0, 0.1, 0.3], rows),
        **{f"unrelated_{n}": random.normal(size=rows) for n in range(16)},
    }
)
history = history.astype(float)
history[is_new] = np.nan
X = pd.concat([history, visit], axis=1).astype(np.float32)
bargain = visit.discount * np.where(loyalty < 0, 3, 0.5)
y = random.random(rows) < expit(
    -2.8 + 1.3 * loyalty + bargain - 3 * history.returned_share.fillna(0)
)
print(f"Synthetic data: {X.shape[0]:,} x {X.shape[1]}, of which {y.mean():.1%} buy again")

X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
X, X_valid, y, y_valid = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
settings = {
    "n_estimators": 1000,
    "max_depth": 3,
    "learning_rate": 0.05,
    "subsample": 0.8,
    "colsample_bytree": 0.7,
    "eval_metric": "auc",
    "early_stopping_rounds": 50,
}
model, peer = (
    gb.GBDTClassifier(class_weight="balanced", **settings),
    xgboost.XGBClassifier(**settings),
)


def auc(model, X, y):
    return roc_auc_score(y, model.predict_proba(X)[:, 1])


for name, each, weight in [
    ("gpuboost", model, None),
    ("xgboost", peer, compute_sample_weight("balanced", y)),
]:
    start = timeit.default_timer()
    each.fit(X, y, sample_weight=weight, eval_set=[(X_valid, y_valid)], verbose=False)
    seconds = timeit.default_timer() - start
    score = auc(each, X_test, y_test)
    print(f"{name}: test AUC {score:.4f}, best round {each.best_iteration}, {seconds:.1f} s")

shuffled = permutation_importance(
    model, X_test[:30_000], y_test[:30_000], scoring=auc, n_repeats=2, random_state=0
)
importance = pd.DataFrame({"total gain": model.get_score("total_gain")})
importance["AUC lost if shuffled"] = shuffled.importances_mean
print(f"\n{importance.nlargest(8, 'total gain').round(4)}\n")

noise = random.normal(size=X_test.shape) * 0.1 * X.std().to_numpy()
print(
    f"AUC with noise of 10% of each feature's deviation: {auc(model, X_test + noise, y_test):.4f}"
)
new = X_test.orders.isna()
print(f"AUC for customers with no history: {auc(model, X_test[new], y_test[new]):.4f}")
for form, row in [("a table", X_test[:1]), ("an array", X_test[:1].to_numpy())]:
    times = timeit.repeat(lambda row=row: model.predict_proba(row), number=1, repeat=300)
    median, slow = np.percentile(times, [50, 99]) * 1e6
    print(f"One row as {form}: median {median:.0f} us, 99th percentile {slow:.0f} us")
