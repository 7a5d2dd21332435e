import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

import riskcert as rc

EXAMPLE = Path(__file__).parents[2] / "examples" / "mlflow_gate.py"
QUERY = """
import mlflow, runpy, sys
from pathlib import Path
example = runpy.run_path(sys.argv[1])
example["main"](Path("store").absolute())
assert example["promote"]("churn", 2, X=None, y=None, ids=None, ledger=None) is None  # A rerun.
client = mlflow.MlflowClient()
print("champion", client.get_model_version_by_alias("churn", "champion").version)
for version in (2, 3):
    tags = client.get_model_version("churn", version).tags
    run = client.get_run(tags["riskcert.run"])
    summary = mlflow.artifacts.load_text(f"{run.info.artifact_uri}/verdict.md").splitlines()[0]
    print(tags["riskcert.verdict"], run.data.params["champion"], run.data.params["level"], summary)

import lightgbm, numpy as np, riskcert as rc, xgboost
X, y = example["make_classification"](6000, n_informative=8, random_state=0)
X_train, y_train, X, y = X[:3000], y[:3000], X[3000:], y[3000:]
trees = xgboost.XGBClassifier(n_estimators=20, n_jobs=1).fit(X_train, y_train)
stumps = lightgbm.LGBMClassifier(n_estimators=2, n_jobs=1, verbose=-1).fit(X_train, y_train)
for model, flavor, better in ((trees, mlflow.xgboost, True), (stumps, mlflow.lightgbm, False)):
    version, ledger = example["register"]("churn", model, flavor), rc.Ledger("store/boosters.db")
    assert example["promote"]("churn", version, X, y, range(3000), ledger).released == better
blend = rc.gate(y, stumps, trees, "log", X=X, blend=True).as_model(stumps, trees)
logged = mlflow.sklearn.log_model(
    blend, name="blend", serialization_format="cloudpickle", pip_requirements=["scikit-learn"]
)
loaded = mlflow.pyfunc.load_model(logged.model_uri)
assert (loaded.predict(X) == blend.predict(X)).all()
assert (loaded.get_raw_model().predict_proba(X) == blend.predict_proba(X)).all()
"""


@pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["mlflow", "xgboost", "lightgbm"])),
    reason="needs MLflow, XGBoost and LightGBM",
)
def test_only_the_better_version_becomes_champion(tmp_path):
    environment = {name: v for name, v in os.environ.items() if not name.startswith("MLFLOW_")}
    environment |= {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
    done = subprocess.run(
        [sys.executable, "-c", QUERY, EXAMPLE],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[-3:] == [
        "champion 2",
        "released 1 0.0125 ### RELEASE version 2",
        "retained 2 0.00312 ### RETAIN the incumbent",
    ]
    (account,) = rc.Ledger(tmp_path / "store" / "ledger.db").accounts()
    assert [attempt.outcome for attempt in account.attempts] == ["release", "retain"]
    assert os.listdir(tmp_path) == ["store"]
