"""What a merge is compared with, and on which average."""

import json

import numpy as np
import pytest
import torch
from networks import base_and_tunes, linear, rows, same, snapshot
from safetensors.torch import save_file
from torch import nn

import riskcert as rc
from riskcert.torch import certify_last_layer, certify_merge

X, Y = rows()


def test_a_merge_that_beats_only_the_base_is_not_released(tmp_path):
    base, tunes = base_and_tunes()
    served = linear(torch.eye(3))
    save_file(snapshot(served), tmp_path / "served.safetensors")
    assert certify_merge(base, tunes, (X, Y)).released
    for form in served, snapshot(served), tmp_path / "served.safetensors", "served":
        found = certify_merge(base, tunes | {"served": snapshot(served)}, (X, Y), incumbent=form)
        assert (found.released, found.against) == (False, "incumbent")
        assert found.criteria[0].incumbent == found.incumbent_risk < 0.25
        assert same(found.state_dict(), snapshot(served))
    with pytest.raises(rc.InputError, match="no path"):
        certify_merge(base, tunes, (X, Y), incumbent="served")


def test_an_incumbent_of_another_architecture_that_gives_probabilities():
    base, tunes = base_and_tunes()
    served = nn.Sequential(base, nn.Softmax(1))
    found, expected = (
        certify_merge(base, tunes, (X, Y), "log", cap=5, rng=0, incumbent=incumbent)
        for incumbent in (served, None)
    )
    assert found.released
    assert found.weights == expected.weights
    assert found.upper == pytest.approx(expected.upper, abs=1e-5)


def lengths_disagree(n=2000):
    """The fine-tune is right on the one token of short rows, and wrong on all 50 of long ones."""
    long = torch.arange(n)[:, None] % 10 == 0
    tokens = long.long().expand(n, 50)
    targets = torch.where(long | (torch.arange(50) == 0), 0, -100)
    base = nn.Embedding.from_pretrained(torch.tensor([[-1.0, 1.0], [1.0, -1.0]]))
    return base, nn.Embedding.from_pretrained(-base.weight), (tokens, targets)


def test_rows_and_tokens_are_two_averages_and_each_is_named():
    base, tune, data = lengths_disagree()
    by_row = certify_merge(base, tune, data, weights=[1])
    assert (by_row.released, by_row.average) == (True, "rows")
    assert (by_row.quantity, by_row.estimate) == ("error rate per row", pytest.approx(-0.8))
    assert f"{9 / 59:.4g} → {50 / 59:.4g}" in by_row.notes[-1]
    by_token = certify_merge(base, tune, data, weights=[1], average="tokens", max_tokens=50)
    assert (by_token.released, by_token.quantity) == (False, "error rate per token")
    assert by_token.incumbent_risk == pytest.approx(9 / 59)
    assert by_token.estimate == pytest.approx(41 / 59)


def test_tokens_in_groups_are_pooled():
    tune, base, data = lengths_disagree()
    groups = np.minimum(np.arange(2000), np.arange(2000) // 10 * 10 + 1)  # Of 1 row and of 9.
    options = {"weights": [1], "groups": groups, "average": "tokens", "max_tokens": 50}
    with pytest.raises(rc.AssumptionError, match="max_group_size"):
        certify_merge(base, tune, data, **options)
    found = certify_merge(base, tune, data, max_group_size=9, **options)
    assert (found.units, found.estimate) == (400, pytest.approx(-41 / 59))


@pytest.mark.parametrize("average", ["rows", "tokens"])
def test_trimming_needs_no_cap_and_is_the_gates(average):
    base, tunes = base_and_tunes()
    x, y = X.reshape(200, 3, 3), Y.reshape(200, 3).clone()
    y[::2, 1:] = -100
    tokens = (y >= 0).sum(1).numpy()
    old, new = (
        nn.functional.cross_entropy(m(x).transpose(1, 2), y, reduction="none")
        .sum(1)
        .detach()
        .numpy()
        / tokens
        for m in (base, tunes["a"])
    )
    weights = tokens if average == "tokens" else None
    gated = rc.gate(None, old, new, "loss", trim=True, sample_weight=weights)
    found = certify_merge(base, tunes["a"], (x, y), "log", weights=[1], trim=True, average=average)
    assert found.released
    assert found.upper == pytest.approx(gated.upper, abs=1e-5)
    assert 0 < found.criteria[0].left_out == gated.criteria[0].left_out
    assert "trimmed" in found.verdict().headline
    searched = certify_merge(base, tunes, (x, y), "log", trim=True, average=average)
    assert searched.released
    assert "bad" not in searched.weights


def test_an_infinite_loss_is_not_trimmed_away():
    base, tunes = base_and_tunes()

    def forward(model, batch):
        ruled_out = (batch[0] == X[50]).all(1)[:, None] & (torch.arange(3) == Y[50])
        ruled_out &= not torch.equal(model.weight, base.weight)
        return model(batch[0]).masked_fill(ruled_out, -torch.inf), batch[1]

    assert not certify_merge(base, tunes["a"], (X, Y), "log", trim=True, forward=forward).released


def test_the_search_weighs_by_tokens_too():
    tune, base, data = lengths_disagree()
    spoilt = nn.Embedding.from_pretrained(torch.tensor([[9.0, -9.0], [-9.0, 9.0]]))
    found = certify_merge(base, [spoilt, tune], data, average="tokens", max_tokens=50)
    assert (found.released, list(found.weights)) == (True, ["fine_tune_1"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"average": "tokens"}, "very long row"),
        ({"average": "tokens", "max_tokens": 49}, "50 tokens"),
        ({"max_tokens": 50}, "goes with"),
        ({"average": "groups"}, "needs `groups`"),
        ({"average": "words"}, "words"),
    ],
)
def test_bad_averages(options, message):
    with pytest.raises(rc.InputError, match=message):
        certify_merge(*lengths_disagree(20), **options)


def test_bad_settings_stop_before_any_row_is_read():
    def unread():
        raise AssertionError
        yield

    for options in {"alpha": 0.95}, {"slice_margin": 0}, {"margin": np.nan}, {"rng": -1}:
        with pytest.raises(rc.InputError):
            certify_merge(*base_and_tunes(), unread(), **options)


def test_targets_that_change_between_passes_stop():
    base, tunes = base_and_tunes()

    def forward(model, batch):
        return model(batch[0]), batch[1].masked_fill(torch.rand(len(batch[1])) < 0.5, -100)

    with pytest.raises(rc.InputError, match="other targets"):
        certify_merge(base, tunes, (X, Y), forward=forward)


@pytest.mark.parametrize("n", [5, 600])
def test_every_decision_goes_to_every_output(n, tmp_path):
    base, tunes = base_and_tunes()
    data = X[:n], Y[:n]
    decisions = [
        certify_merge(base, tunes, data, slices={"class": Y[:n]}),
        certify_merge(base, linear(torch.full((3, 3), torch.nan)), data),
        certify_last_layer(nn.Sequential(nn.Tanh(), base), data),
    ]
    for found in decisions:
        headline = found.verdict().headline.split()[0]
        assert headline.upper() == ("RELEASE" if found.released else "RETAIN")
        assert json.loads(json.dumps(found.to_dict()))["released"] == found.released
        assert headline in rc.to_markdown(found)
        rc.save_report(found, tmp_path / "report.html")
        assert headline in (tmp_path / "report.html").read_text("utf-8")
        assert "tensor" not in repr(found)


def test_the_reading_of_the_incumbents_outputs_is_among_the_assumptions():
    x = torch.randn(200, 3, generator=torch.Generator().manual_seed(0))
    base = torch.nn.Sequential(torch.nn.Linear(3, 3, bias=False), torch.nn.Softmax(1))
    arguments = base, {"good": {"0.weight": torch.eye(3)}}, (x, x.argmax(1))
    plain, against_logits = (
        set(certify_merge(*arguments, incumbent=rival).assumptions) for rival in (base, base[0])
    )
    assert plain < against_logits
