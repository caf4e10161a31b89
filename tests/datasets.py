"""Seeded data for tests."""

import numpy as np


def messy_features(rows, features, seed=0, dtype=np.float32):
    """Columns of many kinds: continuous, few-valued, mostly zero, with NaN and infinities."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, features)).astype(dtype)
    X[:, 1::4] = np.round(X[:, 1::4] * 2)
    X[:, 2::4] *= random.random(X[:, 2::4].shape) < 0.3
    X[:, ::3][random.random(X[:, ::3].shape) < 0.15] = np.nan
    X[:, -1][random.random(rows) < 0.02] = np.inf
    X[:, -1][random.random(rows) < 0.02] = -np.inf
    return X


def target_for(X, classes=0, seed=0):
    """A noisy function of the first and last columns, cut into classes unless there are 0."""
    clean = np.nan_to_num(X.astype(np.float64), nan=1.5, posinf=3, neginf=-3)
    y = clean[:, 0] * clean[:, -1] + np.sin(clean[:, :4].sum(axis=1)) + clean[:, -1]
    y += np.random.default_rng(seed).standard_normal(len(X)) * 0.5
    if classes == 0:
        return y
    return np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))


def few_valued_features(rows, features, seed=0):
    """Columns with fewer distinct values than bins, so that binning loses nothing."""
    return np.round(np.random.default_rng(seed).standard_normal((rows, features)) * 16) / 16
