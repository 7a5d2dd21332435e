import json

import pytest
import typer
from typer.testing import CliRunner

import riskcert as rc
from riskcert.cli.reproduce import reproduce
from riskcert.paper.experiment import calibrated, true_level


def invoke(*arguments):
    app = typer.Typer()
    app.command()(reproduce)
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_table_1_is_reproduced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ours = json.loads(invoke("--batch-size", "64", "--json"))
    paper = {"sgd": (0.8408, 28, 60), "gate": (0.8530, 0, 1.83), "full_ball": (0.8394, 3.33, 11.5)}
    assert ours.keys() == paper.keys()
    for method, (risk, jumps, accepted) in paper.items():
        assert ours[method]["final_risk"] == pytest.approx(risk, abs=0.015)
        assert ours[method]["upward_jumps"] == pytest.approx(jumps, abs=3.5)
        assert ours[method]["accepted_steps"] == pytest.approx(accepted, abs=5)
    assert ours["sgd"]["upward_variation"] > 5 * ours["full_ball"]["upward_variation"]
    assert ours["sgd"]["unsafe_releases"] > ours["gate"]["unsafe_releases"] == 0
    assert not any(tmp_path.iterdir())


def test_the_whole_run_prints_its_caveats_and_draws_three_figures(tmp_path):
    text = " ".join(invoke("--seeds", "2", "--out", str(tmp_path / "new")).split())
    for phrase in "0.8408", "Reading taken", "multiplier is no guarantee", "512", "true 5% level":
        assert phrase in text
    figures = sorted((tmp_path / "new").iterdir())
    assert [path.name for path in figures] == ["figure1.png", "figure2.png", "figure3.png"]


def test_at_a_true_level_the_risk_never_rises():
    results = true_level.measure(seeds=2)
    assert not any(measures["upward_jumps"].any() for measures in results.values())
    assert max(measures["gain"].mean() for measures in results.values()) > 0.3


def test_a_batch_larger_than_the_sample_is_refused():
    with pytest.raises(rc.InputError, match="1,200 rows"):
        calibrated.sweep([5000])
