"""A small instance of every estimator, for what must hold for all of them."""

from sklearn.base import clone, is_classifier

import gpuboost as gb
from tests.datasets import classes_of

KINDS = [getattr(gb, name) for name in gb.__all__ if name.endswith(("Classifier", "Regressor"))]
EVERY = [kind(n_estimators=4) if hasattr(kind(), "n_estimators") else kind() for kind in KINDS]
CLASSIFIERS = [model for model in EVERY if is_classifier(model)]


def name_of(model):
    return type(model).__name__


def fit(model, X, y, weight=None, classes=3, **parameters):
    """Fit a clone. For a classifier, ``y`` is cut into classes."""
    y = classes_of(y, classes) if is_classifier(model) else y
    return clone(model).set_params(**parameters).fit(X, y, weight)


def output(model, X):
    return getattr(model, "predict_proba", model.predict)(X)
