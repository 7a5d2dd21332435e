"""Every kind of decision through every output, and every entry point with the same bad settings.

The wording of each kind of verdict is on record in verdicts.txt. To record it again:

    python tests/contracts/test_decisions_everywhere.py
"""

import json
import pickle
import tempfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import riskcert as rc
from riskcert.cli import run
from riskcert.core.json_text import to_json
from riskcert.sklearn import SafeUpdateClassifier

RECORD = Path(__file__).with_name("verdicts.txt")
RNG, ROW = np.random.default_rng(0), np.arange(3000)
X = RNG.uniform(-1, 1, (3000, 2))
Y = 1 * (3 * X[:, 0] + RNG.logistic(size=3000) > 0)
OLD, NEW = expit(X @ [1.5, 1.0]), {"new": expit(3 * X[:, 0])}
PROBLEM = rc.LinearProblem(X, Y, [1.5, 1.0], "log", norm_bound=2**0.5)


def ledgered(blind=False, **options):
    with tempfile.TemporaryDirectory() as folder:
        ledger = rc.Ledger(Path(folder, "ledger.db"), blind=blind)
        return ledger.gate(Y, OLD, NEW, holdout="q4", **{"metric": "brier"} | options)


def selected(**options):
    selection = rc.select(OLD, NEW, **{"metric": "brier", "budget": 400, "rng": 0} | options)
    return selection.gate(Y[selection.rows])


def merged(**options):
    import torch

    from riskcert.torch import certify_merge

    torch.manual_seed(0)
    base, tuned, x = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3), torch.randn(600, 3)
    tuned.load_state_dict({"weight": 4 * torch.eye(3), "bias": torch.zeros(3)})
    rows = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, x.argmax(1)), 200)
    return certify_merge(base, {"tuned": tuned}, rows, rng=0, **options)


POLICY = ["recall >= incumbent - 0.02", "brier <= incumbent * 1.02 for each half"]
KINDS = {
    "release": lambda: rc.gate(Y, OLD, NEW, "brier"),
    "retain": lambda: rc.gate(Y[:100], OLD[:100], NEW["new"][:100], "log"),
    "blend": lambda: rc.gate(Y, OLD, NEW, "log", blend=True),
    "trimmed": lambda: rc.gate(Y, OLD, NEW, "rmse", trim=True),
    "policy": lambda: rc.gate(Y, OLD, NEW, "auc", require=POLICY, slices={"half": ROW % 2}),
    "ledger": ledgered,
    "blind": lambda: ledgered(blind=True),
    "watch": lambda: rc.Watch("brier").update(Y, OLD, NEW),
    "undecided watch": lambda: rc.Watch("brier").update(Y[:20], OLD[:20], NEW["new"][:20]),
    "selection": selected,
    "step": lambda: rc.safe_step(PROBLEM, rc.Ball(2.0), rng=0),
    "path": lambda: rc.safe_path(PROBLEM, rc.Ball(2.0), rng=0),
    "stop": lambda: rc.safe_stop(Y, OLD, [(OLD + NEW["new"]) / 2, NEW["new"]], "brier"),
    "paper": lambda: rc.paper.proposal_gate(PROBLEM, [0.2, -0.2], radius=0.4),
    "merge": merged,
}


@cache
def decision_of(kind):
    if kind == "merge" and not find_spec("torch"):
        pytest.skip("needs torch")
    return KINDS[kind]()


@pytest.mark.parametrize("kind", KINDS)
def test_a_decision_goes_through_every_output(kind, tmp_path):
    decision = decision_of(kind)
    assert isinstance(decision, rc.Decision)
    record = json.loads(to_json(decision.to_dict()))
    assert (record["released"], record["n"]) == (decision.released, decision.n)
    assert len(record["criteria"]) == len(decision.criteria)
    assert decision.criteria or kind == "blind"
    assert not decision.released or all(each.met for each in decision.criteria)
    word = decision.verdict().headline.split()[0]
    assert rc.to_markdown(decision).startswith(f"### {word}")
    rc.save_report(decision, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert f"<strong>{word}</strong>" in page
    assert ("<img" in page) == (kind != "blind")
    assert str(pickle.loads(pickle.dumps(decision))) == str(decision)
    if hasattr(decision, "release"):
        rc.save_release(decision, tmp_path / "release.json")
        assert rc.load_release(tmp_path / "release.json").weights == decision.weights
    else:
        with pytest.raises(rc.InputError):
            rc.save_release(decision, tmp_path / "release.json")


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "merge"])
def test_the_wording_is_as_recorded(kind):
    assert f"# {kind}\n{decision_of(kind)}\n" in RECORD.read_text("utf-8")


def command(name, tmp_path, metric="brier", **options):
    pl.DataFrame({"y": Y, "old": OLD, **NEW}).write_csv(path := tmp_path / "rows.csv")
    flags = [f"--{option}={value}" for option, value in options.items()]
    models = ["--target", "y", "--incumbent", "old", "--candidate", "new", "--metric", metric]
    if run([name, str(path), *models, *flags]) == 2:
        raise rc.InputError("The command exited with 2.")


ENTRY_POINTS = {
    "gate": lambda _, **options: rc.gate(Y, OLD, NEW, "brier", **options),
    "plan": lambda _, **options: rc.plan(Y, OLD, NEW, "brier", **options),
    "watch": lambda _, **options: rc.Watch("brier", **options).update(Y, OLD, NEW),
    "ledger": lambda _, **options: ledgered(**options),
    "select": lambda _, **options: selected(**options),
    "safe_stop": lambda _, **options: rc.safe_stop(Y, OLD, NEW, "brier", **options),
    "safe_step": lambda _, **options: rc.safe_step(PROBLEM, rc.Ball(1.0), **options),
    "safe_path": lambda _, **options: rc.safe_path(PROBLEM, rc.Ball(1.0), **options),
    "paper": lambda _, **options: rc.paper.full_ball_step(PROBLEM, rc.Ball(0.4), **options),
    "estimator": lambda _, **options: SafeUpdateClassifier(
        LogisticRegression().fit(X[:50], Y[:50]), **options
    ).fit(X, Y),
    "merge": lambda _, **options: merged(**options),
    "gate command": lambda path, **options: command("gate", path, **options),
    "plan command": lambda path, **options: command("plan", path, **options),
    "watch command": lambda path, **options: command("watch", path, **options),
}


@pytest.mark.parametrize(
    "bad",
    [{"alpha": 0.95}, {"alpha": 0}, {"alpha": np.nan}, {"margin": np.nan}, {"margin": np.inf}],
    ids=str,
)
@pytest.mark.parametrize("entry", ENTRY_POINTS)
def test_bad_settings_are_refused_alike(entry, bad, tmp_path):
    if entry == "merge" and not find_spec("torch"):
        pytest.skip("needs torch")
    if entry == "safe_path" and "margin" in bad:
        bad = {"max_steps": bad["margin"]}  # A path has no margin.
    with pytest.raises(rc.InputError, match="exited with 2" if "command" in entry else min(bad)):
        ENTRY_POINTS[entry](tmp_path, **bad)


if __name__ == "__main__":
    verdicts = (f"# {kind}\n{KINDS[kind]()}\n" for kind in KINDS if kind != "merge")
    RECORD.write_text("\n".join(verdicts), "utf-8")
