"""scikit-learn estimators that update a fitted model only as far as new data proves safe."""

from riskcert.sklearn.estimators import SafeUpdateClassifier, SafeUpdateRegressor

__all__ = ["SafeUpdateClassifier", "SafeUpdateRegressor"]
