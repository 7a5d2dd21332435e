import json
import math
import warnings

import pytest
import torch
from networks import base_and_tunes, jittered, rows, same, snapshot
from safetensors.torch import save_file
from torch import nn

import riskcert as rc
from riskcert.torch import Delta, Lora, certify_merge

DATA = rows(100)


def merged(base, tunes, weights):
    return certify_merge(base, tunes, DATA, weights=[weights], margin=-1).state_dict()


def test_every_form_of_a_fine_tune_gives_the_same_merge(tmp_path):
    base, tunes = base_and_tunes()
    state = snapshot(tunes["a"])
    for name, value in state.items():
        save_file({name: value}, tmp_path / f"{name}.safetensors")
    forms = [
        state,
        nn.DataParallel(tunes["a"]).state_dict(),
        {"weight": state["weight"].double()},
        tmp_path,
        str(tmp_path / "weight.safetensors"),
        Delta({"weight": state["weight"] - base.weight}),
    ]
    for form in forms:
        torch.testing.assert_close(
            merged(base, form, 0.25)["weight"], torch.lerp(base.weight, state["weight"], 0.25)
        )


def test_a_lora_scale(tmp_path):
    base = nn.Sequential(nn.Linear(3, 5), nn.Linear(5, 3))
    down, up = torch.randn(2, 3), torch.randn(5, 2)
    factors = {"base_model.model.0.lora_A.weight": down, "base_model.model.0.lora_B.weight": up}
    save_file(factors, tmp_path / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 8}
    (tmp_path / "adapter_config.json").write_text(json.dumps(config))
    for form in Lora(factors, scaling=4), tmp_path:
        state = merged(base, form, 0.5)
        torch.testing.assert_close(state["0.weight"], base[0].weight + 2 * up @ down)
        assert torch.equal(state["1.weight"], base[1].weight)
    (tmp_path / "adapter_config.json").write_text(json.dumps(config | {"use_dora": True}))
    with pytest.raises(rc.InputError, match="not a plain LoRA"):
        merged(base, tmp_path, 1)


@pytest.mark.parametrize("one_parameter", [True, False])
def test_tied_weights_may_come_under_either_name(one_parameter):
    base = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    base[1].weight = base[0].weight if one_parameter else nn.Parameter(base[0].weight.data)
    state = merged(base, {"1.weight": torch.eye(3)}, 1)
    assert torch.equal(state["0.weight"], torch.eye(3))
    assert torch.equal(state["1.weight"], torch.eye(3))
    with pytest.raises(rc.InputError, match="ties"):
        merged(base, {"0.weight": torch.eye(3), "1.weight": -torch.eye(3)}, 1)


def test_buffers_are_not_extrapolated_and_masks_survive():
    base = nn.BatchNorm1d(3)
    base.register_buffer("mask", torch.tensor([0, -math.inf]))
    tune = snapshot(base) | {"running_var": torch.full((3,), 0.25), "bias": torch.ones(3)}
    state = merged(base, [tune | {"mask": torch.tensor([1, -math.inf])}, tune], [1, 1])
    assert state["bias"].tolist() == [2, 2, 2]
    assert state["running_var"].tolist() == [0.25, 0.25, 0.25]
    assert state["mask"].tolist() == [0.5, -math.inf]


def test_a_model_under_the_old_weight_norm():
    with warnings.catch_warnings(action="ignore"):
        base = nn.utils.weight_norm(nn.Linear(3, 3))
    tune = {name: value + 1 for name, value in snapshot(base).items()}
    assert same(merged(base, tune, 1), tune)


@pytest.mark.parametrize(
    ("tunes", "message"),
    [
        ([], "from 1 to"),
        ({"other.weight": torch.eye(3)}, "lacks"),
        ({"weight": torch.eye(2)}, "shape"),
        ("nowhere.safetensors", "Cannot read"),
        (__file__, "as safetensors"),
        ([3], "holds no tensors"),
        (Lora(jittered(nn.Linear(3, 3), 1)), "no tensors named like"),
    ],
)
def test_bad_fine_tunes(tunes, message):
    with pytest.raises(rc.InputError, match=message):
        certify_merge(nn.Linear(3, 3), tunes, DATA)
