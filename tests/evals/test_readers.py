"""The readers give each harness's own figures, and stop where a log has two readings."""

import json
import shutil
import sys

import pytest
from harness_logs import REAL, inspect_log, lm_eval_run, promptfoo_output, promptfoo_rows

import riskcert as rc
from riskcert.report.assumptions import UNSEEN

if sys.version_info >= (3, 14):
    import zipfile
else:
    from backports.zstd import zipfile

LM_EVAL = [REAL / "lm_eval" / run for run in ("old", "new")]
INSPECT = [REAL / "inspect" / run for run in ("old", "new")]


def values(*runs, **options):
    result = rc.evals(*runs, **options).criteria[0]
    return pytest.approx([result.incumbent, result.candidate], rel=1e-7, abs=1e-12)


def refusal(*runs, **options):
    with pytest.raises(rc.InputError) as caught:
        rc.evals(*runs, **options)
    return caught.value


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def header(run, task):
    [path] = run.glob(f"{task}.*")
    return json.loads(members(path)["header.json"] if path.suffix == ".eval" else path.read_text())


@pytest.mark.parametrize(
    ("task", "score", "filter", "options"),
    [
        ("add", "acc", "none", {}),
        ("maths", "acc", "none", {}),
        ("multiply", "f1", "none", {}),
        ("multiply", "brier_score", "none", {}),
        ("answer", "exact_match", "strict", {}),
        ("answer", "exact_match", "loose", {}),
        ("text", "word_perplexity", "none", {"max_change": 9}),
        ("text", "byte_perplexity", "none", {"max_change": 9}),
        ("text", "bits_per_byte", "none", {"max_change": 9}),
        ("last_word", "perplexity", "none", {"max_change": 9}),
        ("follow", "inst_acc", "none", {"support": (0, 2)}),
        ("follow", "edits", "none", {"support": (0, 5)}),
    ],
)
def test_lm_eval_values_are_its_own(task, score, filter, options):
    results = [json.loads(next(run.rglob("results_*")).read_text()) for run in LM_EVAL]
    reported = [each["results"][task][f"{score},{filter}"] for each in results]
    chosen = {"tasks": task, "score": score, "filter": filter} | options
    assert reported == values(*LM_EVAL, **chosen)
    higher = results[0]["higher_is_better"]["add" if task == "maths" else task][score]
    assert rc.evals(*LM_EVAL, **chosen).criteria[0].higher_is_better == higher


@pytest.mark.parametrize(("task", "score"), [("add", "mcc"), ("follow", "spread")])
def test_a_score_that_is_no_average_is_refused(task, score):
    assert "average" in refusal(*LM_EVAL, tasks=task, score=score, support=(0, 1)).problem


@pytest.mark.parametrize("reducer", ["mean", "max", "mode", "pass_at_2", "at_least_2"])
def test_inspect_values_are_its_own_under_each_reducer(reducer):
    scores = [header(run, "quiz")["results"]["scores"] for run in INSPECT]
    own = [
        s["metrics"]["accuracy"]["value"] for run in scores for s in run if s["reducer"] == reducer
    ]
    assert own == values(*INSPECT, tasks="quiz", filter=reducer)
    if reducer == "pass_at_2":
        assert own == values(*INSPECT, tasks="quiz", metric="pass@2")


@pytest.mark.parametrize(("key", "options"), [("grade", {}), ("stars", {"support": (1, 5)})])
def test_inspect_dictionaries_and_partial_credit_in_both_formats(key, options):
    scores = [header(run, "essay")["results"]["scores"] for run in INSPECT]
    own = [
        m["value"] for run in scores for s in run if s["name"] == key for m in s["metrics"].values()
    ]
    assert own == values(*INSPECT, tasks="essay", score=key, **options)


@pytest.mark.parametrize("macro", [False, True])
def test_the_clusters_that_a_task_declares_are_the_units(macro):
    own = [header(run, "reading")["results"]["scores"][0]["metrics"] for run in INSPECT]
    assert [each["accuracy"]["value"] for each in own] == values(*INSPECT, tasks="reading")
    decision = rc.evals(*INSPECT, tasks=["reading", "quiz"], filter="mean", macro=macro)
    assert (decision.n, decision.units) == (8, 2 + 4)
    assert not any("'question'" in said or "'task'" in said for said in decision.assumptions)
    assert UNSEEN in decision.assumptions


def test_a_range_is_never_guessed_or_left():
    assert isinstance(refusal(*INSPECT, tasks="essay", score="stars"), rc.AssumptionError)
    assert refusal(*INSPECT, tasks="essay", score="stars", support=(0, 1)).where


def test_an_older_archive_without_scores_in_its_summaries(tmp_path):
    with zipfile.ZipFile(tmp_path / "old.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members(INSPECT[0] / "quiz.eval").items():
            if name == "summaries.json":
                data = json.dumps([sample | {"scores": {}} for sample in json.loads(data)])
            archive.writestr(name, data)
    decision = rc.evals(INSPECT[0] / "quiz.eval", tmp_path / "old.eval", filter="mean")
    assert (decision.n, decision.estimate) == (4, 0)


@pytest.mark.parametrize(
    ("runs", "options", "choices"),
    [
        (LM_EVAL, {}, ["acc", "word_perplexity", "exact_match"]),
        (LM_EVAL, {"score": "acc"}, ["add", "multiply"]),
        (LM_EVAL, {"tasks": "answer"}, ["strict", "loose"]),
        (LM_EVAL, {"tasks": "answer", "filter": "lose"}, ["strict", "loose"]),
        (LM_EVAL, {"tasks": "math"}, ["maths", "sums", "text"]),
        (INSPECT, {"tasks": "quiz"}, ["mean", "pass_at_2"]),
        (INSPECT, {"tasks": "essay"}, ["rubric.grade", "rubric.stars"]),
        ([REAL / "inspect", INSPECT[1]], {"tasks": "quiz", "accept": "same-model"}, ["quiz.eval"]),
    ],
)
def test_several_readings_are_an_error_that_lists_them(runs, options, choices):
    message = str(refusal(*runs, **options))
    assert all(choice in message for choice in choices)


def test_a_suite_takes_a_score_for_each_kind_of_task():
    tasks, scores = ["maths", "answer"], ["acc", "exact_match"]
    decision = rc.evals(*LM_EVAL, tasks=tasks, score=scores, filter="loose")
    assert {each.value: each.n for each in decision.slices} == {
        "add": 8,
        "multiply": 12,
        "answer": 8,
    }
    assert refusal(*LM_EVAL, tasks=["add", "follow"], score=["acc", "edits"], support=(0, 5))


def test_several_runs_in_a_folder_are_told_apart_by_their_results(tmp_path):
    old = lm_eval_run(tmp_path / "old", {"a": [0, 0]})
    new = lm_eval_run(tmp_path / "new", {"a": [0, 1]}, time="2027-01-02T10-00-00.1")
    lm_eval_run(new, {"a": [1, 1]}, time="2027-01-03T10-00-00.1")
    files = sorted(new.glob("results_*"))
    assert all(str(file) in refusal(old, new).remedies[0] for file in files)
    assert [rc.evals(old, file).estimate for file in files] == [-0.5, -1]


def test_a_failed_sample_counts_against_the_release_in_either_run(tmp_path):
    assert refusal(*INSPECT, tasks="flaky").where == "item 2 of flaky"
    flaky = inspect_log(tmp_path / "flaky.json", [[1, None], [0, 0]])
    sound = inspect_log(tmp_path / "sound.json", [[1, 0], [1, 0]])
    assert values(sound, flaky, missing="worst") == [0.5, 0.25]
    assert values(flaky, sound, missing="worst") == [0.5, 0.5]


def test_items_and_tasks_that_differ_are_never_dropped(tmp_path):
    whole = lm_eval_run(tmp_path / "whole", {"a": [1, 0, 0, 0], "b": [1] * 4})
    short = lm_eval_run(tmp_path / "short", {"a": [1, 0]})
    assert "lacks b" in refusal(whole, short).problem
    assert refusal(whole, short, tasks="a").where == "item 2 of a"
    assert values(whole, short, missing="worst") == [5 / 8, 1 / 8]
    assert values(short, whole, missing="worst") == [7 / 8, 5 / 8]


def test_other_questions_under_the_same_ids_are_refused(tmp_path):
    old = inspect_log(tmp_path / "old.json", [[0], [0]])
    new = inspect_log(tmp_path / "new.json", [[1], [1]], question="riddle")
    assert refusal(old, new).check == "changed-items"
    assert values(old, new, accept="changed-items") == [0, 1]
    assert refusal(old, old).check == "same-model"


@pytest.mark.parametrize(
    "pattern", ["lm_eval/new/*/samples_add*", "inspect/new/*.eval", "inspect/new/*.json"]
)
def test_a_file_that_is_cut_short_is_named(tmp_path, pattern):
    shutil.copytree(REAL, tmp_path / "logs")
    path = next((tmp_path / "logs").glob(pattern))
    path.write_bytes(path.read_bytes()[:-200])
    assert str(path) in refusal(REAL / path.relative_to(tmp_path / "logs"), path).where


def test_lines_lost_from_both_runs_are_noticed(tmp_path):
    runs = [lm_eval_run(tmp_path / run, {"a": [1, 0, 1]}) for run in ("old", "new")]
    for path in tmp_path.rglob("*.jsonl"):
        path.write_text(path.read_text().rpartition("\n")[0])
    assert "2 of the 3" in refusal(*runs).problem


def test_promptfoo_columns_repeats_and_named_scores(tmp_path):
    providers = {"openai:a": [1, 0.5, 0, 0], "openai:b": [1, 1, 1, 0.5]}
    path = promptfoo_output(tmp_path / "out.json", providers, repeats=3)
    runs = f"{path}:openai:a", f"{path}:1"
    assert rc.evals(*runs, score="score").n == 4
    assert values(*runs, score="score") == [0.375, 0.875]
    assert values(*runs, score="success") == [0.25, 0.75]
    assert values(*runs, score="tone") == [0.25, 0.5]
    assert runs[0] in refusal(path, runs[1], score="score", accept="same-model").remedies[0]


def test_promptfoo_errors_are_failures_but_failed_assertions_are_scores(tmp_path):
    old = promptfoo_output(tmp_path / "old.json", {"a": [0, 1]})
    new = tmp_path / "new.jsonl"
    new.write_text("\n".join(map(json.dumps, promptfoo_rows({"a": [1, None]}))))
    assert "q1" in refusal(old, new, score="success").where
    assert values(old, new, score="success", missing="worst") == [0.5, 0.5]
