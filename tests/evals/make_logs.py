"""Make the logs in logs/ with the real harnesses and their stand-in models.

Run it in an environment that has lm-eval and inspect-ai: `python tests/evals/make_logs.py`.
"""

import json
import os
import random
import shutil
import tempfile
from pathlib import Path

LOGS = Path(__file__).parent.absolute() / "logs"
ITEMS = 8

HOOKS = """
import random

def follow(doc, results):
    followed = [random.random() < 0.6 for _ in range(1 + doc["label"])]
    return {"inst_acc": followed, "edits": random.randint(0, 5), "spread": random.random()}

def flat_mean(items):
    return sum(map(sum, items)) / sum(map(len, items))

def largest(items):
    return max(items)
"""
SOURCE = "task: {0}\ndataset_path: json\ndataset_kwargs: {{data_files: {{test: {1}.jsonl}}}}\n"
CHOICE = """output_type: multiple_choice
doc_to_text: q
doc_to_choice: choices
doc_to_target: label
metric_list: [{metric: acc}, {metric: f1}, {metric: brier_score}, {metric: mcc}]
"""
TASKS = {
    "add": CHOICE,
    "multiply": CHOICE,
    "text": """output_type: loglikelihood_rolling
doc_to_text: ""
doc_to_target: q
metric_list: [{metric: word_perplexity}, {metric: byte_perplexity}, {metric: bits_per_byte}]
""",
    "last_word": """output_type: loglikelihood
doc_to_text: q
doc_to_target: a
metric_list: [{metric: perplexity}]
""",
    "answer": """output_type: generate_until
doc_to_text: q
doc_to_target: a
metric_list: [{metric: exact_match, aggregation: mean, higher_is_better: true}]
filter_list:
  - {name: strict, filter: [{function: regex, regex_pattern: "= (.+)"}, {function: take_first}]}
  - {name: loose, filter: [{function: take_first}]}
""",
    "follow": """output_type: generate_until
doc_to_text: q
doc_to_target: a
process_results: !function hooks.follow
metric_list:
  - {metric: inst_acc, aggregation: !function hooks.flat_mean , higher_is_better: true}
  - {metric: edits, aggregation: mean, higher_is_better: false}
  - {metric: spread, aggregation: !function hooks.largest , higher_is_better: false}
""",
}
GROUP = "group: {}\ntask: [{}]\naggregate_metric_list: [{{metric: acc, weight_by_size: {}}}]\n"


def lm_eval():
    from lm_eval import simple_evaluate
    from lm_eval.loggers import EvaluationTracker
    from lm_eval.tasks import TaskManager

    Path("tasks").mkdir()
    Path("tasks/hooks.py").write_text(HOOKS)
    Path("tasks/sums.yaml").write_text(GROUP.format("sums", "add", "true"))
    Path("tasks/maths.yaml").write_text(GROUP.format("maths", "sums, multiply", "true"))
    rng = random.Random(0)
    for task, config in TASKS.items():
        with open(f"{task}.jsonl", "w") as file:
            for _ in range(ITEMS + 4 * (task == "multiply")):
                question = " ".join(str(rng.randrange(99)) for _ in range(rng.randint(2, 6)))
                doc = {"q": question, "a": rng.choice(["lol", "no"]), "choices": ["x", "y"]}
                print(json.dumps(doc | {"label": rng.randrange(2)}), file=file)
        Path(f"tasks/{task}.yaml").write_text(
            SOURCE.format(task, task) + "test_split: test\n" + config
        )
    for seed, run in enumerate(["old", "new"], 1):
        tracker = EvaluationTracker(output_path=f"lm_eval/{run}")
        results = simple_evaluate(
            "dummy",
            tasks=["maths", "text", "last_word", "answer", "follow"],
            task_manager=TaskManager(include_path="tasks", include_defaults=False),
            evaluation_tracker=tracker,
            bootstrap_iters=0,
            random_seed=seed,
        )
        samples = results.pop("samples")
        tracker.save_results_aggregated(results=results, samples=samples)
        for task, rows in samples.items():
            tracker.save_results_samples(task_name=task, samples=rows)
    for path in Path("lm_eval").rglob("results_*.json"):
        results = json.loads(path.read_text().replace(f"{os.getcwd()}/", ""))
        results.pop("pretty_env_info", None)  # It describes the machine.
        path.write_text(json.dumps(results))


def inspect():
    import inspect_ai
    from inspect_ai import Epochs, Task, task_with
    from inspect_ai.dataset import Sample
    from inspect_ai.log import read_eval_log, write_eval_log
    from inspect_ai.model import ChatMessageUser, ModelOutput
    from inspect_ai.scorer import Score, accuracy, match, mean, scorer, stderr
    from inspect_ai.solver import solver

    def draw(*key):
        return random.Random(str(key))

    @solver
    def guess(seed, fail=False):
        async def solve(state, generate):
            if fail and (state.sample_id, state.epoch) == (2, 1):
                raise RuntimeError("timeout")
            answer = draw(seed, state.sample_id, state.epoch).choice(["yes", "no"])
            state.output = ModelOutput.from_content("mockllm/model", answer)
            return state

        return solve

    @scorer(metrics={"grade": [accuracy()], "stars": [mean()]})
    def rubric(seed):
        async def score(state, target):
            rng = draw(seed, state.sample_id, state.epoch)
            return Score(value={"grade": rng.choice("CPIN"), "stars": rng.randint(1, 5)})

        return score

    def samples(topic, chat=False):
        texts = [f"Is {topic} number {i} true?" for i in range(4)]
        inputs = [[ChatMessageUser(content=text)] if chat else text for text in texts]
        return [
            Sample(each, target="yes", metadata={"page": i > 0}) for i, each in enumerate(inputs)
        ]

    for seed, run in enumerate(["old", "new"], 1):
        reducers = Epochs(3, ["mean", "max", "mode", "pass_at_2", "at_least_2"])
        tasks = {
            "quiz": (samples("fact"), match(), reducers),
            "essay": (samples("claim", chat=True), rubric(seed), 2),
            "flaky": (samples("rumour"), match(), 2),
            "reading": (samples("line"), match(), 1),
        }
        for name, (dataset, judge, epochs) in tasks.items():
            answers = guess(seed, fail=(name, run) == ("flaky", "new"))
            task = Task(
                dataset, solver=answers, scorer=judge, epochs=epochs, name=name, fail_on_error=False
            )
            if name == "reading":
                task_with(task, metrics=[accuracy(), stderr(cluster="page")])
            [log] = inspect_ai.eval(task, model="mockllm/model", log_dir="raw", display="none")
            log = read_eval_log(log.location)
            for sample in log.samples:  # Transcripts are bulky, and tracebacks name the machine.
                sample.events = []
                if sample.error:
                    sample.error.traceback = sample.error.traceback_ansi = ""
            ending = "json" if (name, run) == ("essay", "new") else "eval"
            Path(f"inspect/{run}").mkdir(parents=True, exist_ok=True)
            write_eval_log(log, f"inspect/{run}/{name}.{ending}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for make in (lm_eval, inspect):
            make()
            shutil.rmtree(LOGS / make.__name__, ignore_errors=True)
            shutil.copytree(make.__name__, LOGS / make.__name__)
