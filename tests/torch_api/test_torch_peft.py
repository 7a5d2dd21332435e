"""Every adapter gives the logits that PEFT gives, or is refused."""

import json

import pytest
import torch
from networks import jittered

import riskcert as rc
from riskcert.torch import Lora, certify_merge

peft = pytest.importorskip("peft")
transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TOKENS = torch.randint(1, 8, (6, 7), generator=torch.Generator().manual_seed(0))
DATA = [{"input_ids": TOKENS}]
SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_hidden_layers": 2}
SHARED = {"vocab_size": 8, "bos_token_id": 0, "eos_token_id": 0, "initializer_range": 0.3}


def gpt2(kind="GPT2LMHeadModel"):
    """Its head is tied to its embeddings, and its square layers are stored transposed."""
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_embd=8, n_layer=2, n_head=1, pad_token_id=0, **SHARED)
    return getattr(transformers, kind)(config).eval()


def llama():
    config = transformers.LlamaConfig(**SIZES, **SHARED)
    return transformers.LlamaForCausalLM(config).eval()


def adapted(base, seed=1, **settings):
    """Changes `base`, as PEFT does."""
    settings = {"r": 2, "lora_alpha": 6, "target_modules": ["c_proj"]} | settings
    model = peft.get_peft_model(base, peft.LoraConfig(**{"task_type": "CAUSAL_LM"} | settings))
    random = torch.Generator().manual_seed(seed)
    for value in model.parameters():
        if value.requires_grad:
            value.data += 0.2 * torch.randn(value.shape, generator=random)
    return model.eval()


def whole(base, fine_tune, data=DATA, **options):
    return certify_merge(base, fine_tune, data, weights=[1], margin=-2, **options)


def assert_same_logits(one, other):
    with torch.no_grad():
        logits = [model(input_ids=TOKENS).logits for model in (one, other)]
    torch.testing.assert_close(*logits, atol=1e-4, rtol=1e-4)


READ_FROM_A_FOLDER = [
    {"lora_dropout": 0.5},
    {"use_rslora": True},
    {"init_lora_weights": False},
    {"init_lora_weights": "gaussian"},
    {"init_lora_weights": "orthogonal"},
    {"bias": "all"},
    {"bias": "lora_only"},
    {"lora_bias": True},
    {"layers_to_transform": [1], "layers_pattern": "h"},
    {"exclude_modules": ["mlp.c_proj"]},
    {"target_modules": ["wte", "wpe", "c_attn"]},
    {"target_modules": ["lm_head", "c_proj"], "fan_in_fan_out": True},
    {"modules_to_save": ["lm_head"]},
    {"modules_to_save": ["wte", "ln_f"]},
    {"modules_to_save": ["lm_head"], "target_modules": ["wte"]},
]
READ_ONCE_LOADED = [
    {"init_lora_weights": "pissa"},
    {"init_lora_weights": "pissa_niter_4"},
    {"init_lora_weights": "olora"},
    {"use_dora": True},
    {"rank_pattern": {"mlp.c_proj": 4}},
    {"alpha_pattern": {"mlp.c_proj": 1}},
]
NEVER_READ = [
    {"alora_invocation_tokens": [3]},
    {"target_modules": ["q_proj"], "layer_replication": [(0, 2), (1, 2)]},
    {"trainable_token_indices": [1]},
    {"modules_to_save": ["wte"], "ensure_weight_tying": True},
]


@pytest.mark.parametrize("settings", READ_FROM_A_FOLDER + READ_ONCE_LOADED + NEVER_READ, ids=str)
def test_an_adapter_gives_pefts_own_logits_or_stops(settings, tmp_path):
    build = llama if "layer_replication" in settings else gpt2
    base, model = build(), adapted(build(), **settings)
    model.save_pretrained(tmp_path)
    saved = [tmp_path, Lora(tmp_path), tmp_path / "adapter_model.safetensors"]
    for form in model, *saved:
        if settings in READ_FROM_A_FOLDER or (settings in READ_ONCE_LOADED and form is model):
            assert_same_logits(whole(base, form).model, model)
        else:
            with pytest.raises(rc.InputError, match=list(settings)[-1]) as stop:
                whole(base, form)
            assert ("from_pretrained" in stop.value.remedies[0]) == (settings in READ_ONCE_LOADED)


def test_a_setting_of_a_later_peft_and_a_second_scaling_stop(tmp_path):
    adapted(gpt2()).save_pretrained(tmp_path)
    assert whole(gpt2(), Lora(tmp_path, scaling=3)).released
    with pytest.raises(rc.InputError, match="says 3"):
        whole(gpt2(), Lora(tmp_path, scaling=1))
    file = tmp_path / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"use_novelty": True}))
    with pytest.raises(rc.InputError, match="use_novelty"):
        whole(gpt2(), tmp_path)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_an_adapter_on_a_convolution(axes, tmp_path):
    layer = getattr(torch.nn, f"Conv{axes}d")(2, 2, 2)
    base, x = torch.nn.Sequential(layer, torch.nn.Flatten()), torch.randn(6, 2, *[2] * axes)
    model = adapted(jittered(base, 0, size=0), target_modules=["0"], task_type=None)
    model.save_pretrained(tmp_path)
    for form in model, tmp_path:
        torch.testing.assert_close(whole(base, form, (x, TOKENS[:, 0] % 2)).model(x), model(x))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("BertForSequenceClassification", {"task_type": "SEQ_CLS", "bias": "all"}),
        ("BertForMaskedLM", {"bias": "all", "target_modules": ["word_embeddings"]}),
        ("BertForMaskedLM", {"modules_to_save": ["cls"]}),
    ],
)
def test_trained_heads_and_biases_of_bert(kind, settings, tmp_path):
    base = getattr(transformers, kind)(transformers.BertConfig(**SIZES, **SHARED)).eval()
    settings = {"task_type": None, "target_modules": ["query"]} | settings
    model = adapted(jittered(base, 0, size=0), **settings)
    model.save_pretrained(tmp_path / "adapter")
    data = [{"input_ids": TOKENS, "labels": TOKENS if "LM" in kind else TOKENS[:, 0] % 2}]
    for form in model, tmp_path / "adapter":
        whole(base, form, data).save(tmp_path / "merged")
        assert_same_logits(type(base).from_pretrained(tmp_path / "merged"), model)


def test_a_bias_that_the_base_has_no_place_for_stops():
    with pytest.raises(rc.InputError, match="new bias"):
        whole(llama(), adapted(llama(), target_modules=["q_proj"], lora_bias=True))


def test_other_kinds_of_adapter_stop(tmp_path):
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    model = peft.get_peft_model(gpt2(), config)
    model.save_pretrained(tmp_path)
    for form in model, tmp_path:
        with pytest.raises(rc.InputError, match="PROMPT_TUNING"):
            whole(gpt2(), form)


def test_a_base_that_peft_wrapped_in_place_is_read_without_the_adapter():
    kind = "GPT2ForSequenceClassification"
    base, data = gpt2(kind), [{"input_ids": TOKENS, "labels": TOKENS[:, 0] % 2}]
    model = adapted(base, task_type="SEQ_CLS")  # This also trains a copy of the head.
    expected = whole(gpt2(kind), model, data, loss="brier")
    assert_same_logits(expected.model, model)
    for given, incumbent in (base, None), (base, base), (model, None):
        found = whole(given, model, data, loss="brier", incumbent=incumbent)
        assert (found.incumbent_risk, found.upper) == (expected.incumbent_risk, expected.upper)


@pytest.mark.parametrize("settings", [{"bias": "all"}, {"init_lora_weights": "pissa"}])
def test_a_base_whose_own_weights_peft_changed_stops(settings):
    base = gpt2()
    with pytest.raises(rc.InputError, match="original is lost"):
        whole(base, adapted(base, **settings))


def test_a_base_that_holds_an_adapter(tmp_path):
    served, other = adapted(gpt2()), adapted(gpt2(), seed=2)
    other.save_pretrained(tmp_path)
    for base in served, served.get_base_model():
        with pytest.raises(rc.InputError, match="already holds an adapter"):
            whole(base, tmp_path)
    for form in other, other.state_dict():
        assert_same_logits(whole(served, form).model, other)


def test_an_adapter_against_the_one_that_is_served(tmp_path):
    served, other = adapted(gpt2()), adapted(gpt2(), seed=2)
    served.save_pretrained(tmp_path / "served")
    risks = [model(input_ids=TOKENS, labels=TOKENS).loss.item() for model in (served, other)]
    for incumbent in tmp_path / "served", served:
        found = certify_merge(gpt2(), other, DATA, "log", cap=9, weights=[1], incumbent=incumbent)
        assert found.incumbent_risk == pytest.approx(risks[0], abs=1e-4)
        assert found.estimate == pytest.approx(risks[1] - risks[0], abs=1e-4)
        assert not found.released
        found.save(tmp_path / "next")
        assert_same_logits(transformers.GPT2LMHeadModel.from_pretrained(tmp_path / "next"), served)


def test_an_untied_merge_is_saved_as_certified(tmp_path):
    model = adapted(gpt2(), modules_to_save=["lm_head"])
    whole(gpt2(), model).save(tmp_path)
    assert_same_logits(transformers.AutoModelForCausalLM.from_pretrained(tmp_path), model)


def test_left_padding_gives_one_risk_at_any_batch_size():
    base = adapted(gpt2())
    tune = jittered(base, 1)
    mask = (torch.arange(7) >= torch.arange(6)[:, None]).long()
    together = [{"input_ids": TOKENS * mask, "attention_mask": mask}]
    alone = [{"input_ids": TOKENS[[row], row:]} for row in range(6)]
    one, other = (whole(base, tune, data, loss="log", cap=9) for data in (together, alone))
    assert one.incumbent_risk == pytest.approx(other.incumbent_risk, abs=1e-5)
    assert one.estimate == pytest.approx(other.estimate, abs=1e-5)
