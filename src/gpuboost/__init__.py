"""Fast tree ensembles on NumPy and CuPy that give the same model everywhere."""

from gpuboost._backend import config_context, get_config, set_config
from gpuboost._estimators.gbdt import GBDTClassifier, GBDTRegressor

__version__ = "0.1.0"
__all__ = ["GBDTClassifier", "GBDTRegressor", "config_context", "get_config", "set_config"]
