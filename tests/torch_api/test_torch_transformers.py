"""Hugging Face models, built from tiny configurations, against the losses they compute."""

import pytest
import torch
from networks import jittered, same

from riskcert.torch import certify_merge, last_layer_problem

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
