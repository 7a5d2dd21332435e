"""Hugging Face models, built from tiny configurations, against the losses they compute."""

import pytest
import torch
from networks import jittered, same

import riskcert as rc
from riskcert.torch import certify_last_layer, certify_merge, last_layer_problem

transformers = pytest.importorskip("transformers")

TOKENS = torch.randint(1, 8, (12, 8), generator=torch.Generator().manual_seed(0))
MASK = (torch.arange(8) < 3 + torch.arange(12)[:, None] % 6).long()
INPUTS = {"input_ids": TOKENS, "attention_mask": MASK}
PER_TOKEN = TOKENS.masked_fill(MASK == 0, -100)
BERT = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
GPT2 = {"n_embd": 8, "n_layer": 1, "n_head": 1, "bos_token_id": 0, "eos_token_id": 0}
T5 = {"d_model": 8, "d_kv": 8, "d_ff": 8, "num_layers": 1, "decoder_start_token_id": 0}


def build(name, **config):
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    return kind(kind.config_class(vocab_size=8, **config)).eval()


@pytest.mark.parametrize(
    ("name", "config", "labels", "given"),
    [
        ("BertForSequenceClassification", BERT, TOKENS[:, 0] % 2, True),
        ("BertForTokenClassification", BERT | {"num_labels": 8}, PER_TOKEN, True),
        ("BertForMaskedLM", BERT, PER_TOKEN, True),
        ("GPT2LMHeadModel", GPT2, PER_TOKEN, True),
        ("GPT2LMHeadModel", GPT2, PER_TOKEN, False),
        ("T5ForConditionalGeneration", T5, PER_TOKEN, True),
    ],
)
def test_a_rows_loss_is_the_models_own(name, config, labels, given, tmp_path):
    base = build(name, **config)
    tune = jittered(base, 1)
    tune.save_pretrained(tmp_path)
    batch = transformers.BatchEncoding(INPUTS | ({"labels": labels} if given else {}))
    found = certify_merge(base, tmp_path, [batch], "log", cap=50, weights=[1], margin=-50)

    def risk(model):
        each = [
            {key: v[[i]] for key, v in (INPUTS | {"labels": labels}).items()} for i in range(12)
        ]
        return sum(model(**row).loss.item() for row in each) / 12

    assert found.incumbent_risk == pytest.approx(risk(base), abs=1e-5)
    assert found.estimate == pytest.approx(risk(tune) - risk(base), abs=1e-5)
    assert same(found.state_dict(), tune.state_dict())


def test_the_pooler_of_bert_bounds_the_features():
    model = build("BertForSequenceClassification", **BERT)
    problem = last_layer_problem(model, [INPUTS | {"labels": TOKENS[:, 0] % 2}])
    assert problem.norm_bound == pytest.approx(3, rel=1e-3)
    assert problem.scores == pytest.approx(model(**INPUTS).logits.detach().numpy(), abs=1e-6)


def test_padding_on_the_left_does_not_move_the_positions():
    base = build("GPT2LMHeadModel", **GPT2)
    left = {
        key: torch.stack(
            [row.roll(int(shift)) for row, shift in zip(v, 8 - MASK.sum(1), strict=True)]
        )
        for key, v in INPUTS.items()
    }
    one, other = (
        certify_merge(base, jittered(base, 1), [batch], "log", cap=50, weights=[1])
        for batch in (INPUTS, left)
    )
    assert other.estimate == pytest.approx(one.estimate, abs=1e-5)


@pytest.mark.parametrize("name", ["BertForSequenceClassification", "BertForTokenClassification"])
def test_padding_on_the_left_of_a_classifier(name):
    base = build(name, **BERT, initializer_range=0.5)
    labels = PER_TOKEN.clamp(max=1) if "Token" in name else TOKENS[:, 0] % 2
    right = INPUTS | {"labels": labels}
    left = {
        key: torch.stack([row.roll(int(8 - m.sum())) for row, m in zip(v, MASK, strict=True)])
        for key, v in right.items()
    }
    one, other = (whole(base, jittered(base, 1), batch) for batch in (right, left))
    assert other.incumbent_risk == pytest.approx(one.incumbent_risk, abs=1e-5)


def whole(base, fine_tune, batch, **options):
    return certify_merge(base, fine_tune, [batch], "brier", weights=[1], margin=-3, **options)


PICTURES = {"pixel_values": TOKENS.reshape(12, 2, 2, 2).float(), "labels": TOKENS[:, 0] % 2}
EXPERTS = {"num_key_value_heads": 1, "num_local_experts": 2}


@pytest.mark.parametrize(
    ("name", "config", "batch"),
    [
        (
            "ViTForImageClassification",
            {"image_size": 2, "patch_size": 1, "num_channels": 2},
            PICTURES,
        ),
        ("GPTNeoXForCausalLM", {}, INPUTS),
        ("MixtralForCausalLM", EXPERTS, INPUTS),
    ],
)
def test_models_that_are_saved_under_other_names_load_and_save(name, config, batch, tmp_path):
    base = build(name, **BERT, **config)
    tune = jittered(base, 1)
    tune.save_pretrained(tmp_path / "tune")
    found = whole(base, tmp_path / "tune", batch)
    assert same(found.state_dict(), tune.state_dict())
    for _ in range(2):
        found.save(tmp_path / "v1.2")
    assert same(type(base).from_pretrained(tmp_path / "v1.2").state_dict(), tune.state_dict())
    for taken in "tune", "tune/model.safetensors", "tune/config.json":
        with pytest.raises(rc.InputError, match="did not save"):
            found.save(tmp_path / taken)
    assert {path.name for path in tmp_path.iterdir()} == {"tune", "v1.2"}


def test_a_saved_incumbent_keeps_its_own_architecture(tmp_path):
    served, base = build("GPT2LMHeadModel", **GPT2), build("GPTNeoXForCausalLM", **BERT)
    served.save_pretrained(tmp_path)
    one, other = (whole(base, jittered(base, 1), INPUTS, incumbent=m) for m in (served, tmp_path))
    assert one.incumbent_risk == other.incumbent_risk != whole(base, base, INPUTS).incumbent_risk


def test_a_folder_of_another_architecture_stops(tmp_path):
    build("GPT2LMHeadModel", **GPT2).save_pretrained(tmp_path)
    with pytest.raises(rc.InputError, match="lacks"):
        whole(build("GPTNeoXForCausalLM", **BERT), tmp_path, INPUTS)


def test_models_that_name_their_classes_in_two_orders_stop(tmp_path):
    name, batch = "BertForSequenceClassification", INPUTS | {"labels": TOKENS[:, 0] % 2}
    build(name, **BERT, id2label={0: "spam", 1: "ham"}).save_pretrained(tmp_path)
    assert whole(build(name, **BERT), tmp_path, batch).released
    with pytest.raises(rc.InputError, match="The classes are"):
        whole(build(name, **BERT, id2label={0: "ham", 1: "spam"}), tmp_path, batch)


@pytest.mark.parametrize(
    ("guard", "dtype"), [(False, torch.float32), (True, torch.float32), (False, torch.bfloat16)]
)
def test_a_last_layer_reloads_as_certified_or_is_not_saved(guard, dtype, tmp_path):
    model = build("BertForSequenceClassification", **BERT).to(dtype)
    tokens = torch.randint(1, 8, (400, 3), generator=torch.Generator().manual_seed(0))
    data = [{"input_ids": tokens, "labels": torch.ones(400, dtype=torch.long)}]
    found = certify_last_layer(model, data, guard=guard, rng=0)
    assert found.released
    if guard or dtype != torch.float32:
        for save in found.save, found.model.save_pretrained:
            with pytest.raises(rc.InputError, match="not certified"):
                save(tmp_path)
        torch.save(found.model, tmp_path / "whole.pt")
        loaded = torch.load(tmp_path / "whole.pt", weights_only=False)
    else:
        found.save(tmp_path)
        loaded = type(model).from_pretrained(tmp_path)
    assert torch.equal(loaded(tokens).logits, found.model(tokens).logits)


def test_a_list_of_texts_is_not_taken_for_batches():
    base = build("GPT2LMHeadModel", **GPT2)
    with pytest.raises(rc.InputError):
        certify_merge(base, jittered(base, 1), [{"input_ids": row} for row in TOKENS], weights=[1])
