"""The workflow in docs/ci.md: its gate step runs against a repository in a local folder."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import riskcert as rc

PAGE = (Path(__file__).parents[2] / "docs" / "ci.md").read_text("utf-8")
(WORKFLOW,) = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)
(STEP,) = re.findall(r"name: Gate\n +run: \|\n(.*?)\n {6}- ", WORKFLOW, re.DOTALL)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflow_passes_actionlint():
    done = subprocess.run(["actionlint", "-"], input=WORKFLOW, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.fixture
def shell(tmp_path):
    if not (shutil.which("git") and shutil.which("bash")):
        pytest.skip("needs git and bash")
    environment = {name: v for name, v in os.environ.items() if not name.startswith("GIT_")} | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GITHUB_STEP_SUMMARY": "step-summary.md",
    }

    def run(script, folder="."):
        command = ["bash", "-e", "-c", "sleep() { :; }\n" + textwrap.dedent(script)]
        done = subprocess.run(
            command, cwd=tmp_path / folder, env=environment, stdout=subprocess.PIPE, text=True
        )
        return done.stdout, done.returncode

    assert run("""
        git init -q --bare -b riskcert-ledger origin && git init -q first && cd first
        git -c user.name=Test -c user.email=test@example.invalid commit -q --allow-empty -m Start
        git push -q ../origin HEAD:refs/heads/riskcert-ledger && cd ..
        git clone -q origin better/ledger && git clone -q origin worse/ledger
    """) == ("", 0)
    y = np.arange(500) % 2
    for folder, new in (("better", 0.2 + 0.6 * y), ("worse", 0.8 - 0.6 * y)):
        frame = pl.DataFrame({"id": range(500), "y": y, "old": 0.5, "new": new})
        frame.write_parquet(tmp_path / folder / "holdout.parquet")
    return run


def test_a_job_that_loses_the_race_gates_again_on_the_newer_ledger(shell, tmp_path):
    """The other job runs from start to end between this one's fetch and its push."""
    (tmp_path / "step.sh").write_text(textwrap.dedent(STEP))
    overtaken = """
        riskcert() {
          command riskcert "$@" || return
          [ -f ../worse/code ] || (cd ../worse; bash -e ../step.sh > log || echo $? > code)
        }
        . ../step.sh
    """
    shown, code = shell(overtaken, "better")
    assert (code, (tmp_path / "worse" / "code").read_text()) == (0, "1\n")
    assert shown.count("RELEASE") == 1
    assert "attempt 2" in (tmp_path / "better" / "step-summary.md").read_text()
    assert (tmp_path / "worse" / "summary.md").read_text().startswith("### RETAIN")
    shell("git clone -q origin last")
    (account,) = rc.Ledger(tmp_path / "last" / "ledger.db").accounts()
    assert [attempt.outcome for attempt in account.attempts] == ["retain", "release"]


def test_a_job_that_cannot_push_shows_no_verdict(shell, tmp_path):
    shell("git -C better/ledger config remote.origin.pushurl absent")
    shown, code = shell(textwrap.dedent(STEP).replace("1 2 3 4 5", "1"), "better")
    assert (shown, code) == ("The spend could not be recorded, so the verdict is withheld.\n", 2)
    assert not list((tmp_path / "better").glob("*summary.md"))
