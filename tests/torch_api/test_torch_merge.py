import json
import math

import numpy as np
import pytest
import torch
from networks import base_and_tunes, jittered, linear, rows, same, snapshot
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

import riskcert as rc
from riskcert.torch import certify_merge
from riskcert.torch.batches import standard_forward

X, Y = rows()
PROBE = 2 * 13


def test_the_bad_fine_tune_is_left_out():
    base, tunes = base_and_tunes()
    found = certify_merge(base, tunes, (X, Y))
    assert found.released
    assert set(found.weights) == {"a", "b"}
    fresh, labels = rows(50_000, seed=1)
    merged, before = ((m(fresh).argmax(1) != labels).double().mean() for m in (found.model, base))
    assert found.lower < merged - before < found.upper < -0.1
    assert (found.n, found.search_rows) == (480, 120)
    assert "RELEASE" in str(found)
    assert "error rate" in str(found)


def test_a_retain_returns_the_base():
    base, tunes = base_and_tunes()
    found = certify_merge(base, tunes["bad"], (X, Y))
    assert not found.released
    assert found.weights == {}
    assert same(found.state_dict(), snapshot(base))
    assert "RETAIN" in str(found)


def test_task_arithmetic_adds_skills_that_a_soup_dilutes():
    base = linear(torch.zeros(3, 3))
    skills = [linear(torch.diag(2 * row)) for row in torch.eye(3)]
    data = rows(3000)
    soup, added = (
        certify_merge(base, skills, data, "log", cap=5, method=method)
        for method in ("soup", "task_arithmetic")
    )
    assert sum(soup.weights.values()) == pytest.approx(1)
    assert sum(added.weights.values()) > 2
    assert added.estimate < soup.estimate


def test_one_listed_merge_is_the_gate_on_all_rows():
    base, tunes = base_and_tunes()
    found = certify_merge(base, tunes, (X, Y), weights={"a": 1})
    before, after = (model(X).softmax(1).detach().numpy() for model in (base, tunes["a"]))
    gated = rc.gate(Y.numpy(), before, after, "zero_one")
    assert (found.upper, found.lower, found.n) == (gated.upper, gated.lower, 600)
    assert found.forward_rows == PROBE + 1200


def test_one_fine_tune_is_interpolated_on_all_rows():
    base, tunes = base_and_tunes()
    overshot = linear(base.weight + 4 * (tunes["a"].weight - base.weight))
    found = certify_merge(base, overshot, (X, Y))
    assert (found.weights, found.n, found.passes) == (
        {"fine_tune": 0.25},
        600,
        (PROBE + 3000) / 600,
    )
    assert found.upper == certify_merge(base, overshot, (X, Y), weights=0.25, alpha=0.0125).upper
    assert certify_merge(base, overshot, (X, Y), search=100).n == 500


def test_forward_passes_are_counted_and_reported():
    base, tunes = base_and_tunes()
    seen, reports = [], []
    base.register_forward_hook(lambda module, inputs, output: seen.append(len(output)))
    found = certify_merge(base, tunes, (X, Y), progress=lambda *report: reports.append(report))
    assert found.forward_rows == sum(seen) == PROBE + 120 * (len(found.searched) + 1) + 2 * 480
    assert reports[-1] == ("Certifying: merge 1 of 1", 480, 480)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.float16])
def test_the_returned_weights_are_the_evaluated_ones(dtype, tmp_path):
    torch.manual_seed(0)
    base = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(), nn.Linear(3, 3))
    base[3].weight = base[0].weight
    base = base.to(dtype)
    evaluated = []

    def forward(model, batch):
        assert not any(module.training for module in model.modules())
        evaluated[:] = [snapshot(model)]
        return standard_forward(model, batch)

    tunes = [jittered(base, 1), jittered(base, 2)]
    found = certify_merge(base, tunes, (X, Y), weights=[[0.3, 0.6]], margin=-1, forward=forward)
    assert found.released
    assert same(found.state_dict(), evaluated[0])
    assert found.model[3].weight is found.model[0].weight
    assert found.state_dict()["1.num_batches_tracked"] == 2
    for name in ("0.weight", "1.running_var"):
        start, one, two = (model.state_dict()[name].double() for model in (base, *tunes))
        expected = (0.1 * start + 0.3 * one + 0.6 * two).to(dtype)
        torch.testing.assert_close(found.state_dict()[name], expected)
    found.save(tmp_path / "merged.safetensors")
    assert same(load_file(tmp_path / "merged.safetensors"), evaluated[0])
    whole = certify_merge(base, tunes, (X, Y), weights=[[0, 1]], margin=-1)
    assert same(whole.state_dict(), snapshot(tunes[1]))


@pytest.mark.parametrize("failure", [None, RuntimeError, KeyboardInterrupt])
def test_the_callers_models_and_seed_are_never_touched(failure):
    base = nn.Sequential(nn.ReLU(inplace=True), nn.Linear(3, 3), nn.BatchNorm1d(3))
    base[1].eval()
    tune, data, calls = jittered(base, 1), [(X.clone(), Y)], []
    before, seed = [snapshot(base), snapshot(tune)], torch.get_rng_state()

    def check(*_):
        assert all(map(same, before, [snapshot(base), snapshot(tune)]))
        assert [module.training for module in base] == [True, False, True]
        calls.append(None)
        if failure and len(calls) == 3:
            raise failure

    if failure:
        with pytest.raises(failure):
            certify_merge(base, tune, data, progress=check)
    else:
        certify_merge(base, tune, data, progress=check).model[1].weight.data.zero_()
    check()
    assert torch.equal(data[0][0], X)
    assert torch.equal(torch.get_rng_state(), seed)


@pytest.mark.parametrize("loss", ["zero_one", "brier", "log"])
def test_a_nan_loss_never_releases(loss):
    base, tunes = base_and_tunes()
    tunes["bad"].weight.data[0, 0] = math.nan
    assert set(certify_merge(base, tunes, (X, Y), loss, cap=3).weights) <= {"a", "b"}
    alone = certify_merge(base, tunes["bad"], (X, Y), loss, cap=3)
    assert not alone.released
    assert "NaN" in str(alone)
    assert same(alone.state_dict(), snapshot(base))
    with pytest.raises(rc.InputError, match="base model's loss is NaN"):
        certify_merge(tunes["bad"], base, (X, Y), loss, cap=3)


def test_one_nan_row_disqualifies_and_its_share_of_alpha_is_not_reused():
    base, tunes = base_and_tunes()

    def forward(model, batch):
        spoilt = (batch[0] == X[7]).all(1) & torch.equal(model.weight, tunes["b"].weight)
        return model(batch[0]).masked_fill(spoilt[:, None], math.nan), batch[1]

    found = certify_merge(base, tunes, (X, Y), weights=[{"b": 1}, {"a": 1}], forward=forward)
    assert found.weights == {"a": 1}
    assert found.upper == certify_merge(base, tunes, (X, Y), weights={"a": 1}, alpha=0.025).upper


def test_the_capped_quantity_is_measured_and_named():
    base, tunes = base_and_tunes()
    after, before = (
        functional.cross_entropy(model(X), Y, reduction="none").clamp(max=2).mean().item()
        for model in (tunes["a"], base)
    )
    module = nn.CrossEntropyLoss()
    for loss in "log", module, lambda z, y: functional.cross_entropy(z, y, reduction="none"):
        found = certify_merge(base, tunes, (X, Y), loss, cap=2, weights={"a": 1})
        assert found.estimate == pytest.approx(after - before, abs=1e-6)
        assert "capped at 2" in " ".join(str(found).split())
    assert module.reduction == "mean"


@pytest.mark.parametrize("loss", ["zero_one", "brier", "log:0.01"])
@pytest.mark.parametrize("outputs", [1, 2, 3])
@pytest.mark.parametrize("squashed", [False, True])
def test_named_losses_agree_with_the_gate(loss, outputs, squashed):
    torch.manual_seed(0)
    squash = nn.Sigmoid() if outputs == 1 else nn.Softmax(1)
    base = nn.Sequential(nn.Linear(3, outputs), squash if squashed else nn.Identity())
    tune, y = jittered(base, 1, size=1), Y % max(outputs, 2)
    found = certify_merge(base, tune, (X, y), loss, weights=[1])
    before, after = (squash(m[0](X)).squeeze(1).detach().double().numpy() for m in (base, tune))
    gated = rc.gate(y.numpy(), before, after, loss, accept="no-skill")  # The base is untrained.
    assert found.estimate == pytest.approx(gated.estimate, abs=1e-6)
    assert found.incumbent_risk == pytest.approx(gated.incumbent_risk, abs=1e-6)
    assert found.upper >= gated.upper - 1e-6


def test_groups_stay_on_one_side_and_count_once():
    base, tunes = base_and_tunes()
    groups, seen = np.arange(3000) // 5, []

    def forward(model, batch):
        seen.append(batch[0])
        return model(X[batch[0]]), batch[1]

    loader = DataLoader(TensorDataset(torch.tensor(groups), Y[groups]), 3000)
    grouped = certify_merge(base, tunes, loader, groups=groups, forward=forward)
    searching, certifying = seen[2].unique(), seen[-1].unique()
    assert sorted(torch.cat([searching, certifying]).tolist()) == list(range(600))
    plain = certify_merge(base, tunes, (X[certifying], Y[certifying]), weights=grouped.weights)
    assert grouped.upper == pytest.approx(plain.upper)


def test_a_harmed_slice_blocks():
    base, tunes = base_and_tunes()
    odd = (base(X).argmax(1) != tunes["a"](X).argmax(1)) & (torch.arange(600) % 4 == 0)
    y = torch.where(odd, base(X).argmax(1), Y)
    assert certify_merge(base, tunes, (X, y)).released
    found = certify_merge(base, tunes, (X, y), slices={"odd": odd})
    assert not found.released
    assert found.criteria[0].met
    assert [(each.column, each.blocks) for each in found.slices] == [("odd", False), ("odd", True)]


def test_the_decision_as_data_and_as_a_page(tmp_path):
    found = certify_merge(*base_and_tunes(), (X, Y))
    assert json.loads(json.dumps(found.to_dict()))["weights"] == found.weights
    rc.save_report(found, tmp_path / "report.html")
    assert "RELEASE" in (tmp_path / "report.html").read_text("utf-8")


class Counting(nn.Linear):
    def forward(self, x):
        self.calls += 1
        return super().forward(x)


def test_models_whose_rows_interact_are_refused():
    counting = Counting(3, 3)
    counting.register_buffer("calls", torch.zeros(()))
    for model in counting, nn.BatchNorm1d(3, track_running_stats=False):
        with pytest.raises(rc.AssumptionError, match="even in evaluation mode"):
            certify_merge(model, jittered(model, 1), (X, Y))


def test_a_forward_that_a_copy_would_not_follow_is_refused():
    base, tunes = base_and_tunes()
    original = base.forward
    base.forward = lambda x: original(x)
    with pytest.raises(rc.InputError, match="original's weights"):
        certify_merge(base, tunes, (X, Y))


def test_a_loss_that_broadcasts_across_rows_is_refused():
    base = nn.Linear(3, 1)
    with pytest.raises(rc.InputError, match="every target"):
        certify_merge(base, jittered(base, 1), (X, X[:, 0]), lambda z, y: (z - y) ** 2, cap=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "log"}, "no known range"),
        ({"loss": "log", "support": (0, 1)}, "outside"),
        ({"loss": "log", "cap": 0}, "must exceed"),
        ({"loss": lambda z, y: z[:, 0], "cap": 1}, "outside"),
        ({"loss": lambda z, y: functional.cross_entropy(z, y), "cap": 1}, "one value per row"),
        ({"loss": lambda z, y: z.abs().ravel(), "cap": 1}, "needs exactly one"),
        ({"loss": "absolute", "cap": 1}, "one output per target"),
        ({"margin": -0.1}, "negative margin"),
        ({"method": "ties"}, "Unknown method"),
        ({"scales": [0, 1]}, "other than zero"),
        ({"search": 600}, "cannot divide"),
        ({"search": (X, Y)}, "shares rows"),
        ({"weights": [{"c": 1}]}, "names 'c'"),
        ({"weights": [0.5, 0.5, 0]}, "list of merges"),
        ({"weights": [[0, 0, 0]]}, "other than the base"),
        ({"groups": [1, 2]}, "one per row"),
        ({"alpha": 5}, "alpha"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(rc.InputError, match=message):
        certify_merge(*base_and_tunes(), (X, Y), **options)
