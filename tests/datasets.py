"""Seeded data for tests."""

import numpy as np
import pandas as pd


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
    return classes_of(y, classes) if classes else y


def few_valued_features(rows, features, seed=0):
    """Columns with fewer distinct values than bins, so that binning loses nothing."""
    return np.round(np.random.default_rng(seed).standard_normal((rows, features)) * 16) / 16


def mixed_frame(rows, seed=0):
    """A table with a column of each kind, some missing values, and a target that uses them all."""
    random = np.random.default_rng(seed)
    colour, shop, size = (random.integers(levels, size=rows) for levels in (9, 300, 40))
    day, x = random.integers(400, size=rows), random.standard_normal(rows).astype(np.float32)
    y = np.sin(colour * 7) * np.sign(x) + np.sin(shop * 3) + np.sin(size * 5) + day / 200
    frame = pd.DataFrame(
        {
            "colour": pd.Categorical(np.array(list("abcdefghé"))[colour]),
            "x": x,
            "shop": [f"shop {number}" for number in shop],
            "size": pd.Categorical(size * 10),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(day, "D"),
            "count": pd.array(colour + size, "Int64"),
            "flag": pd.array(y > 2, "boolean"),
        }
    )
    frame = frame.mask(random.random(frame.shape) < 0.05)
    return frame, y + 0.3 * random.standard_normal(rows)


def classes_of(y, classes):
    return np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))


def sparse_features(rows, features, seed=0):
    """Mostly zeros, with columns that are empty, full, few-valued or partly missing."""
    random = np.random.default_rng(seed)
    X = messy_features(rows, features, seed, np.float64)
    shares = random.choice([0, 0.02, 0.3, 1], features, p=[0.1, 0.5, 0.3, 0.1])
    shares[[0, -1]] = 0.5
    return np.where(random.random(X.shape) < shares, X, 0.0)
