import numpy as np
import pytest
import torch
from networks import base_and_tunes, rows, same, snapshot
from torch import nn
from torch.nn import functional

import riskcert as rc
from riskcert.torch import certify_last_layer, last_layer_problem

X, Y = rows(2000)
FRESH, LABELS = rows(50_000, seed=1)


def network(body):
    return nn.Sequential(body, nn.Dropout(), base_and_tunes()[0])


def risk(model, dtype=torch.float32):
    return functional.cross_entropy(model.eval()(FRESH.to(dtype)).double(), LABELS).item()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_step_is_served_and_the_model_is_left_alone(dtype):
    model = network(nn.Tanh()).to(dtype)
    before = snapshot(model)
    found = certify_last_layer(model, (X, Y))
    assert model.training
    assert same(snapshot(model), before)
    assert found.released
    assert risk(found.model, dtype) - risk(model, dtype) <= found.upper < 0
    features = np.column_stack([X.to(dtype).tanh().double(), np.ones(len(X))])
    served = found.model(X.to(dtype)).detach().numpy()
    assert served == pytest.approx(found.apply(features), abs=1e-5)


def test_the_band_covers_the_networks_true_change():
    model = network(nn.LayerNorm(3))
    band = rc.band(last_layer_problem(model, (X, Y)), rc.Ball(0.5))
    step = 0.25 * np.vstack([np.eye(3), np.zeros(3)])
    before = risk(model)
    model[2].weight.data += 0.25 * torch.eye(3)
    change = risk(model) - before
    assert band.lower(step.ravel())[0] < change < band.upper(step.ravel())[0] < change + 0.1


def test_unbounded_features_need_a_bound_or_the_guard():
    model = network(nn.Identity())
    with pytest.raises(rc.AssumptionError, match="guard=True"):
        certify_last_layer(model, (X, Y))
    with pytest.raises(rc.AssumptionError, match="longer than"):
        certify_last_layer(model, (X, Y), norm_bound=1)
    found = certify_last_layer(model, (X, Y), guard=True)
    assert risk(found.model) - risk(model) <= found.upper < 0
    probes = torch.cat([X[:50], 100 * X[:50]])
    features = np.column_stack([probes, np.ones(100)])
    assert 0 < found.serves(features).sum() < 100
    assert found.model(probes).detach().numpy() == pytest.approx(found.apply(features), abs=1e-3)


def test_no_bound_is_derived_from_a_tanh_that_is_then_changed():
    class Stretch(nn.Module):
        def forward(self, x):
            return x.mul_(10)

    assert (
        last_layer_problem(network(nn.Sequential(nn.Tanh(), Stretch())), (X, Y)).norm_bound is None
    )


def test_one_output_and_no_bias():
    model = nn.Linear(3, 1, bias=False)
    model.weight.data.zero_()
    found = certify_last_layer(model, (X.tanh(), X[:, :1]), "absolute", norm_bound=2)
    assert found.released
    assert found.model.weight[0].tolist() == pytest.approx(found.theta, abs=1e-6)


def test_a_retain_keeps_the_network():
    model = network(nn.Tanh())
    found = certify_last_layer(model, (X[:5], Y[:5]))
    assert not found.released
    assert same(snapshot(found.model), snapshot(model))


def test_the_layer_must_be_last():
    with pytest.raises(rc.InputError, match="its output must be the model's"):
        last_layer_problem(nn.Sequential(nn.Linear(3, 3), nn.Softmax(1)), (X, Y))
    with pytest.raises(rc.InputError, match=r"must name an nn\.Linear"):
        last_layer_problem(network(nn.Tanh()), (X, Y), layer="0")
