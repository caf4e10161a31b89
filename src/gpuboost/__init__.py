"""Fast tree ensembles on NumPy and CuPy that give the same model everywhere."""

from gpuboost import callbacks, losses, plot
from gpuboost._backend import config_context, get_config, set_config
from gpuboost._estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
from gpuboost._estimators.bagging import BaggingClassifier, BaggingRegressor
from gpuboost._estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from gpuboost._estimators.gbdt import GBDTClassifier, GBDTRegressor
from gpuboost._estimators.loading import load
from gpuboost._estimators.ranker import GBDTRanker
from gpuboost._estimators.stump import DecisionStumpClassifier, DecisionStumpRegressor
from gpuboost._estimators.tree import DecisionTreeClassifier, DecisionTreeRegressor

__version__ = "0.2.0"
__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "DecisionStumpClassifier",
    "DecisionStumpRegressor",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GBDTClassifier",
    "GBDTRanker",
    "GBDTRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "callbacks",
    "config_context",
    "get_config",
    "load",
    "losses",
    "plot",
    "set_config",
]
