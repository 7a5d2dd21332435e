"""`gate`, `apply` and `demo` as users run them."""

import json
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from populations import classification

import riskcert as rc
from riskcert.cli import run

Y, OLD, NEW = classification(1500)
GATE = ["gate", "holdout.csv", "--target", "y", "--incumbent", "old", "--loss", "log"]


@pytest.fixture(autouse=True)
def holdout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pl.DataFrame({"y": Y, "old": OLD, **NEW, "user": np.arange(1500) // 3, "w": 1.0 + Y})
    frame.write_csv("holdout.csv")
    return frame


def test_exit_codes(capsys):
    assert run([*GATE, "--candidate", "better", "--guard"]) == 0
    assert capsys.readouterr().out.startswith("RELEASE better, guarded")
    assert run([*GATE, "--candidate", "worse"]) == 1
    assert capsys.readouterr().out.startswith("RETAIN")
    assert run(["--version"]) == run(["gate", "--help"]) == 0


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--candidate", "bettr"], "bettr"),
        (["--candidate", "y"], "is the target"),
        (["--candidate", "better", "--require", "hinge <= incumbent"], "`--trim`"),
        (["--candidate", "better", "--metric", "brier"], "given more than once"),
        (["--candidate", "better", "--group", "y", "--group", "better"], "--group A"),
        (["--candidate", "better", "--group", "y", "--group", "w"], "--group A+B"),
        (["--candidate", "better", "--alpha", "five"], "--alpha"),
        (["--candidate", "better", "--out", "holdout.csv"], "is not replaced"),
        (["--candidate", "better", "--out", "a", "--report", "a"], "already an input or an output"),
        (["--candidate", "better", "--report", "nowhere/report.html"], "Cannot write"),
        ([], "--candidate"),
    ],
)
def test_mistakes_exit_2_with_the_cause(extra, message, capsys):
    assert run([*GATE, *extra]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert "Traceback" not in printed.err
    assert not printed.out


@pytest.mark.parametrize("crash", [ZeroDivisionError, KeyboardInterrupt, BrokenPipeError, EOFError])
def test_a_crash_is_never_a_verdict(crash, monkeypatch):
    def fail(*_):
        raise crash

    monkeypatch.setattr("riskcert.gating.assessment.Assessment.record", fail)
    monkeypatch.setattr(sys, "stdout", sys.stdout)  # A broken pipe replaces both streams.
    monkeypatch.setattr(sys, "stderr", sys.stderr)
    assert run([*GATE, "--candidate", "better"]) == 2


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (["--blend"], {"blend": True}),
        (
            ["--guard", "--margin", "-0.01", "--alpha", "0.01"],
            {"guard": True, "margin": -0.01, "alpha": 0.01},
        ),
        (
            ["--blend", "--group", "user", "--slice", "y"],
            {"blend": True, "groups": np.arange(1500) // 3, "slices": Y},
        ),
        (
            ["--guard", "--weight", "w", "--max-weight", "2"],
            {"guard": True, "sample_weight": 1.0 + Y, "max_weight": 2},
        ),
    ],
)
def test_json_matches_python(flags, options, capsys):
    code = run([*GATE, "--candidate", "better", "--candidate", "equal", "--json", *flags])
    printed = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    decision = rc.gate(Y, OLD, {name: NEW[name] for name in ("better", "equal")}, "log", **options)
    assert code == (not decision.released)
    for key in (
        "released",
        "weights",
        "requires_apply",
        "estimate",
        "lower",
        "upper",
        "alpha",
        "n",
    ):
        assert printed[key] == pytest.approx(getattr(decision, key))


@pytest.mark.parametrize(
    ("candidate", "flags"),
    [
        ("equal", ["--blend"]),
        ("better", ["--loss", "brier"]),
        ("worse", []),
        ("better", ["--guard", "--weight", "w"]),
    ],
)
def test_apply_serves_what_python_serves(candidate, flags, holdout):
    command = GATE[:-2] if "--loss" in flags else GATE
    run([*command, "--candidate", candidate, *flags, "--out", "release.json"])
    holdout.drop("y").write_parquet("new.parquet")
    assert run(["apply", "release.json", "new.parquet", "--out", "served.parquet"]) == 0
    decision = rc.gate(
        Y,
        OLD,
        {candidate: NEW[candidate]},
        "brier" if "brier" in flags else "log",
        blend="--blend" in flags,
        guard="--guard" in flags or None,
        sample_weight=1.0 + Y if "--weight" in flags else None,
    )
    assert decision.released == (candidate != "worse")
    served = pl.read_parquet("served.parquet")["prediction"]
    np.testing.assert_array_equal(served, decision.apply(OLD, NEW, 1.0 + Y))


def test_multiclass_columns_go_from_gate_to_apply():
    rng = np.random.default_rng(0)
    y = rng.choice(["owl", "cat", "dog"], 900)
    old, noise = rng.dirichlet(np.ones(3), (2, 900))
    new = 0.6 * noise + 0.4 * (y[:, None] == ["owl", "cat", "dog"])
    columns = {"old": old, "new": new}.items()
    wide = {f"{m}_{c}": p[:, i] for m, p in columns for i, c in enumerate(["owl", "cat", "dog"])}
    pl.DataFrame({"y": y, **wide}).write_csv("wide.csv")
    names = ["--target", "y", "--incumbent", "old_*", "--candidate", "new_*"]
    assert run(["gate", "wide.csv", *names, "--loss", "brier", "--blend", "--out", "r.json"]) == 0
    assert run(["apply", "r.json", "wide.csv", "--out", "served.csv"]) == 0
    decision = rc.gate(y, old, new, "brier", blend=True, classes=["owl", "cat", "dog"])
    served = pl.read_csv("served.csv")["prediction_owl"].to_numpy()
    assert served == pytest.approx(decision.apply(old, new)[:, 0])


def test_a_users_text_stays_text(holdout, capsys):
    name = "<script>x</script>$\\frac$\x1b[2J名"
    holdout.rename({"better": name}).with_columns(who=pl.lit(name)).write_csv("holdout.csv")
    assert run([*GATE, "--candidate", name, "--slice", "who", "--blend", "--report", "r.html"]) == 0
    assert "\x1b" not in capsys.readouterr().out

    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    with open("r.html", encoding="utf-8") as page:
        parser.feed(text := page.read())
    assert "&lt;script&gt;" in text
    assert not {"script", "link"} & {tag for tag, _ in tags}
    assert [a["src"][:18] for _, a in tags if "src" in a] == ["data:image/svg+xml"] * 2


def test_the_demo_releases_a_blend(capsys):
    assert run(["demo"]) == 0
    assert "RELEASE" in capsys.readouterr().out
    assert len(rc.load_release("riskcert-demo/demo-release.json").weights) > 1


def test_the_gate_starts_without_heavy_imports():
    script = (
        "import sys; from riskcert.cli import run; code = run(sys.argv[1:]);"
        "unneeded = {'riskcert.cli.watch', 'riskcert.metrics.auc', 'riskcert.gating.selection'};"
        "print(code, {'scipy', 'matplotlib', 'sklearn', 'jinja2', *unneeded} & set(sys.modules))"
    )
    command = [sys.executable, "-c", script, *GATE, "--candidate", "better", "--blend"]
    assert subprocess.check_output(command, text=True).endswith("0 set()\n")


def test_the_help_lists_the_metrics(capsys):
    assert run(["gate", "--help"]) == 0
    assert "balanced_accuracy" in capsys.readouterr().out


def test_served_csv_holds_no_formula(holdout):
    run([*GATE, "--candidate", "better", "--guard", "--out", "release.json"])
    notes = ["=1+1", "@SUM(A1)", "-cmd|x!A0", "@handle", "+44 (0)20", "-3"]
    holdout.head(6).with_columns(pl.Series("=note", notes)).write_parquet("new.parquet")
    assert run(["apply", "release.json", "new.parquet", "--out", "served.csv"]) == 0
    expected = ["'=1+1", "'@SUM(A1)", "'-cmd|x!A0", *notes[3:]]
    assert pl.read_csv("served.csv")["'=note"].to_list() == expected


@pytest.mark.parametrize("flag", ["--blend", "--max-change=40"])
def test_files_that_were_gated_can_be_applied(flag):
    """Each model's file also holds the target, which `apply` is not told of."""
    rows = pl.DataFrame({"id": np.arange(1500), "y": Y})
    rows.with_columns(pred=OLD).write_csv("old.csv")
    rows.with_columns(pred=0.1 + 0.8 * Y).reverse().write_csv("new.csv")
    files = ["old.csv", "new.csv", "--id", "id"]
    assert run(["gate", *files, *GATE[2:], "--candidate", "new", flag, "--out", "r.json"]) == 0
    assert run(["apply", "r.json", *files, "--out", "served.csv"]) == 0
    expected = rc.load_release("r.json").apply(OLD, {"new": 0.1 + 0.8 * Y})
    assert pl.read_csv("served.csv")["prediction"].to_numpy() == pytest.approx(expected)

    rows.write_csv("new.csv")  # The target must not be served for want of predictions.
    assert run(["apply", "r.json", *files, "--out", "served.csv"]) == 2


def test_an_interrupt_at_start_up_is_no_crash(monkeypatch, capsys):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("riskcert.cli.app.app_for", interrupt)
    assert run(GATE) == 2
    assert not capsys.readouterr().err


@pytest.mark.parametrize("command", ["gate", "plan", "watch", "ledger"])
def test_help_gives_switches_no_value(command, capsys):
    assert run([command, "--help"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert not [line for line in lines if "<bool>" in line and "--help" not in line]


def test_a_watch_that_releases_is_shown_as_a_release():
    flags = ["--guard", "--candidate", "better", "--report", "page.html"]
    assert run(["watch", *GATE[1:], *flags]) == 0
    with open("page.html") as page:
        assert '<header class="release">' in page.read()
