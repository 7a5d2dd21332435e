"""What makes a call another attempt, and what an attempt of an earlier version still gives."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from format_1_calls import BLIND, CALLS, PAIRS, N, call, models

import riskcert as rc

Y, OLD, NEW = models(1)
HALF, THIRD = np.arange(N) % 2, np.arange(N) % 3


class Within(rc.MeanMetric):
    name, title, higher_is_better = "within", "share within a distance", True
    value_range, needs = rc.Interval(0, 1), rc.Needs(title=title, target="number")

    def __init__(self, distance):
        self.distance = distance

    def row_values(self, rows, prediction):
        return 1.0 * (np.abs(prediction.values - rows.y) <= self.distance)


def judged(shift):
    scored = np.arange(N) < 200
    old, new = (np.where(scored, each, np.nan) for each in (OLD, NEW))
    proxy = (OLD, {"new": NEW * shift})
    return {"y": None, "incumbent": old, "candidates": {"new": new}, "proxy": proxy}


SCORES = {"y": None, "metric": "score", "support": (0, 1)}
SLICED = {"slices": {"a": HALF, "b": THIRD}}
QUESTIONS = [
    {},
    {"require": "recall >= incumbent - 0.1"},
    {"require": "recall >= incumbent - 0.2"},
    {"require": "recall >= incumbent * 0.8"},
    {"require": "precision >= incumbent - 0.1"},
    {"require": "brier <= incumbent * 1.1"},
    {"require": "brier <= incumbent * 1.1", "metric": None},
    {"require": "recall >= 0.1 for each a", **SLICED},
    {"require": "recall >= 0.1 for each b", **SLICED},
    {"metric": "recall"},
    {"metric": "recall", "positive": 0, "accept": "no-skill"},
    {"metric": "recall", "threshold": 0.3},
    {"metric": "recall", "threshold": {"incumbent": 0.3, "new": 0.4}},
    {"metric": "recall", "threshold": {"incumbent": 0.4, "new": 0.3}},
    *({"metric": name} for name in ("auc", "gini", "f1", "f2", "macro_f1", "cost:1,2", "cost:2,1")),
    *({"metric": f"recall@{what}"} for what in ("fpr:0.1", "fpr:0.2", "budget:0.1")),
    *({"metric": f"ndcg@{k}", "groups": np.arange(N) // 10} for k in (3, 5)),
    {"trim": True},
    {"strata": HALF},
    {"strata": THIRD},
    {"groups": PAIRS},
    {"groups": PAIRS, "average": "rows", "max_group_size": 2},
    {"groups": PAIRS, "average": "rows", "max_group_size": 3},
    SCORES,
    SCORES | {"per": 1 + HALF, "max_per": 3},
    SCORES | {"per": 1 + THIRD, "max_per": 3},
    SCORES | judged(1.0),
    SCORES | judged(0.5),
    {"metric": lambda y, p: np.abs(y - p), "support": (0, 1)},
    {"metric": lambda y, p: (y - p) ** 2, "support": (0, 1)},
    {"metric": Within(0.25)},
    {"metric": Within(0.5)},
    {"X": np.c_[OLD, NEW], "incumbent": lambda X: X[:, 0], "candidates": lambda X: X[:, 1] ** 2},
]


def ask(ledger, **question):
    base = {"y": Y, "incumbent": OLD, "candidates": {"new": NEW}, "metric": "brier"}
    return ledger.gate(**(base | {"ids": np.arange(N), "holdout": "h"} | question))


@pytest.mark.parametrize("blind", [False, True])
def test_each_question_is_one_attempt_of_its_own(blind):
    ledger = rc.Ledger("l.db", blind=blind)
    first = [ask(ledger, **question).ledger for question in QUESTIONS]
    assert [entry.attempt.number for entry in first] == list(range(1, len(QUESTIONS) + 1))
    again = [ask(ledger, **question).ledger for question in QUESTIONS]
    assert [(entry.repeat, entry.attempt) for entry in again] == [(True, e.attempt) for e in first]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"require": ["recall >= 0.1", "auc>=0.5"]}, {"require": ["roc_auc >= .5", "tpr>=0.1"]}),
        (
            {"threshold": 0.3, "metric": "f1"},
            {"threshold": {"new": 0.3, "incumbent": 0.3}, "metric": "f1"},
        ),
        ({"metric": "cost:1,2"}, {"metric": rc.CostMatrix([[0, 1], [2, 0]])}),
        ({"groups": PAIRS}, {"groups": PAIRS, "average": "groups"}),
        ({}, {"positive": 1, "show": "auc", "accept": "no-skill"}),
        (
            {},
            {
                "X": np.c_[OLD, NEW],
                "incumbent": lambda X: X[:, 0],
                "candidates": {"new": lambda X: X[:, 1]},
            },
        ),
    ],
)
def test_another_spelling_of_a_question_is_a_repeat(first, second):
    ask(rc.Ledger("l.db"), **first)
    assert ask(rc.Ledger("l.db"), **second).ledger.repeat


def old_ledger(blind=False):
    name = f"{'-blind' * blind}.db"
    shutil.copy(Path(__file__).with_name(f"format-1-calls{name}"), f"l{name}")
    return rc.Ledger(f"l{name}", blind=blind)


@pytest.mark.parametrize("blind", [False, True])
def test_every_call_of_the_first_format_repeats_for_free_with_its_verdict(blind):
    ledger = old_ledger(blind)
    before = ledger.accounts()
    assert [account.name for account in before] == list(BLIND if blind else CALLS)
    for account in before:
        decision = call("l", account.name, blind)
        assert (decision.ledger.repeat, decision.weights) == (True, account.attempts[0].weights)
    assert ledger.accounts() == before


@pytest.mark.parametrize("name", ["some rows tie", "sharper slice margin"])
def test_a_sharper_gate_is_no_free_second_chance(name):
    old_ledger()
    assert call("new", name).released
    decision = call("l", name)
    assert (decision.released, decision.ledger.repeat, decision.has_bounds) == (False, True, False)
    assert "decides otherwise" in decision.ledger.notes[0]


def test_a_repeat_tests_the_update_that_was_released_even_if_another_looks_better():
    ledger = old_ledger()
    with closing(sqlite3.connect("l.db")) as connection, connection:
        connection.execute("""UPDATE attempts SET weights = '{"new": 0.5}' WHERE holdout = 6""")
    decision = call("l", "blend")
    assert (decision.weights, decision.upper < 0) == ({"new": 0.5}, True)
    assert len(ledger.accounts()[5].attempts) == 1


def test_the_first_format_still_tells_ids_from_groups():
    def related(**known_by):
        old_ledger(blind=True)
        with pytest.raises(rc.InputError) as caught:
            ask(rc.Ledger("l-blind.db", blind=True), y=1 - Y, ids=None, holdout="new", **known_by)
        return caught.value.problem

    assert "holdouts ids and yes and no and " in related(groups=-1 - PAIRS)
    old_ledger(blind=True)
    fresh_ids = ask(rc.Ledger("l-blind.db", blind=True), y=1 - Y, ids=-1 - np.arange(N))
    assert fresh_ids.ledger.account.name == "groups"
