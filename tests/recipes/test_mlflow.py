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
"""


@pytest.mark.skipif(not importlib.util.find_spec("mlflow"), reason="needs MLflow")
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
