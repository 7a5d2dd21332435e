"""Move an MLflow model's "champion" alias only to a version that is proved better.

    python examples/mlflow_gate.py FOLDER

trains three versions, registers them in a local store in FOLDER, and gates two against the first.
To use it on your own registry, copy `promote`.
"""

import sys
from pathlib import Path

import mlflow
import numpy as np
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

import riskcert as rc


def promote(name, version, X, y, ids, ledger):
    """Gate a registered classifier against its champion, log the verdict, and act on it.

    Returns the decision, or None if the version is already the champion, as when a job is rerun.
    """
    client = mlflow.MlflowClient()
    champion = client.get_model_version_by_alias(name, "champion").version
    if str(champion) == str(version):
        return None

    # Any flavor will do, such as scikit-learn, XGBoost or LightGBM, and the two may differ.
    old, new = (mlflow.pyfunc.load_model(f"models:/{name}/{v}") for v in (champion, version))
    decision = ledger.gate(y, old, {f"version {version}": new}, X=X, metric="brier", ids=ids)

    verdict = "released" if decision.released else "retained"
    with mlflow.start_run(run_name=f"gate {name} {version}") as run:
        mlflow.log_params({"champion": champion, "challenger": version, "level": decision.alpha})
        mlflow.log_metric("alpha_left", decision.ledger.account.left)
        mlflow.set_tag("riskcert.verdict", verdict)
        mlflow.log_text(rc.to_markdown(decision), "verdict.md")
    client.set_model_version_tag(name, version, "riskcert.verdict", verdict)
    client.set_model_version_tag(name, version, "riskcert.run", run.info.run_id)
    if decision.released:
        client.set_registered_model_alias(name, "champion", version)
    return decision


def register(name, model, flavor=mlflow.sklearn):
    with mlflow.start_run(run_name="train"):
        logged = flavor.log_model(
            model, name="model", registered_model_name=name, pip_requirements=["scikit-learn"]
        )
    return logged.registered_model_version


def main(folder):
    folder.mkdir(parents=True)
    mlflow.set_tracking_uri(f"sqlite:///{folder / 'mlflow.db'}")
    experiment = mlflow.create_experiment("churn", (folder / "artifacts").as_uri())
    mlflow.set_experiment(experiment_id=experiment)

    X, y = make_classification(6000, n_informative=8, random_state=0)
    held = slice(3000, None)
    first, *challengers = (
        register("churn", LogisticRegression().fit(X[:rows], y[:rows])) for rows in (100, 3000, 40)
    )
    mlflow.MlflowClient().set_registered_model_alias("churn", "champion", first)

    # Each verdict decides whom the next challenger faces, so the ledger has to be blind.
    ledger = rc.Ledger(folder / "ledger.db", blind=True)
    for version in challengers:
        print(promote("churn", version, X[held], y[held], np.arange(6000)[held], ledger), "\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).absolute())
