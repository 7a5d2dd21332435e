"""`evals` and `rank`: miss rates, a suite, a quantised language model, and time."""

import copy

import numpy as np

ALPHA, MOST_TOKENS = 0.05, 48


def perplexities(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Paragraphs of Python's own help under distilgpt2 and under its weights rounded to 8 bits.

    Returns each one's negative log-likelihood under the two, and its number of predicted tokens.
    """
    from pydoc_data.topics import topics

    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    tokenizer, full = (
        AutoTokenizer.from_pretrained(name),
        AutoModelForCausalLM.from_pretrained(name),
    )
    rounded = copy.deepcopy(full.eval())
    for weight in rounded.transformer.h.parameters():
        if weight.ndim == 2:  # One scale for each output, as weight-only quantisers use.
            step = weight.data.abs().amax(dim=0) / 127
            weight.data = (weight.data / step).round() * step
    paragraphs = {" ".join(part.split()) for text in topics.values() for part in text.split("\n\n")}
    prose = sorted(text for text in paragraphs if len(text) > 80 and text.endswith("."))
    texts = np.random.default_rng(0).choice(prose, count, replace=False).tolist()
    documents = sorted(tokenizer(texts, truncation=True, max_length=MOST_TOKENS).input_ids, key=len)
    losses: list[list[float]] = [[], []]
    for start in range(0, count, 16):
        batch = list(map(torch.tensor, documents[start : start + 16]))
        ids = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True, padding_value=-100)
        for model, totals in zip((full, rounded), losses, strict=True):
            with torch.inference_mode():
                logits = model(ids[:, :-1].clamp(min=0)).logits.flatten(0, 1)
            loss = torch.nn.functional.cross_entropy(logits, ids[:, 1:].flatten(), reduction="none")
            totals += loss.view(len(batch), -1).double().sum(dim=1).tolist()
    return *map(np.array, losses), np.array([len(tokens) - 1.0 for tokens in documents])
