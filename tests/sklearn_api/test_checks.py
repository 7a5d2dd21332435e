"""scikit-learn's own estimator checks."""

from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from riskcert.sklearn import SafeUpdateClassifier, SafeUpdateRegressor


@parametrize_with_checks(
    [
        SafeUpdateClassifier(),
        SafeUpdateRegressor(),
        SafeUpdateClassifier(DecisionTreeClassifier(random_state=0)),
        SafeUpdateRegressor(DecisionTreeRegressor(random_state=0)),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)
