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
    ],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "A weight is not further evidence."
        for form in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)
