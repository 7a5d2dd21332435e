"""scikit-learn estimators that update a fitted model only as far as new data proves safe."""

from riskcert.sklearn.classifier import SafeUpdateClassifier
from riskcert.sklearn.regressor import SafeUpdateRegressor

__all__ = ["SafeUpdateClassifier", "SafeUpdateRegressor"]
