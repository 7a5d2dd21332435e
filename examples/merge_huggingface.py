"""Merge fine-tunes of a Hugging Face model from their saved folders. Needs `transformers`.

MiniLM learns to tell which library a docstring's first line comes from. The lines are read from
the libraries installed with riskcert, so only the model (90 MB) is downloaded. One of the three
fine-tunes has its labels mixed up. Monday's model is the one in service, so a merge must beat it.
It takes a few minutes on a CPU.
"""

import ast
import copy
import random
import tempfile
from importlib.util import find_spec
from pathlib import Path

import torch
from torch.utils.data import DataLoader
from transformers import AutoModelForSequenceClassification, AutoTokenizer, DataCollatorWithPadding

from riskcert.torch import certify_merge

NAME = "sentence-transformers/all-MiniLM-L6-v2"
LIBRARIES = ("matplotlib", "polars", "scipy", "sklearn")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def first_lines(library):
    lines = set()
    for path in Path(find_spec(library).origin).parent.rglob("*.py"):
        if "tests" not in path.parts:
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.FunctionDef) and (text := ast.get_docstring(node)):
                    lines.add(text.splitlines()[0])
    return sorted(lines)


def trained(model, loader, shift=0):
    model = copy.deepcopy(model).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-4)
    for batch in loader:
        batch["labels"] = (batch["labels"] + shift) % len(LIBRARIES)
        optimizer.zero_grad()
        model(**batch.to(DEVICE)).loss.backward()
        optimizer.step()
    return model.eval()


@torch.no_grad()
def error_rate(model, loader):
    batches = (batch.to(DEVICE) for batch in loader)
    return torch.cat([model(**b).logits.argmax(1) != b["labels"] for b in batches]).float().mean()


def main():
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    labels = {line: label for label, name in enumerate(LIBRARIES) for line in first_lines(name)}
    unused = random.Random(0).sample(list(labels), len(labels))

    def next_rows(count):
        lines = [unused.pop() for _ in range(count)]
        rows = [{**tokenizer(t, truncation=True, max_length=16), "label": labels[t]} for t in lines]
        return DataLoader(rows, batch_size=16, collate_fn=DataCollatorWithPadding(tokenizer))

    model = AutoModelForSequenceClassification.from_pretrained(NAME, num_labels=len(LIBRARIES))
    base = trained(model.to(DEVICE), next_rows(320))
    with tempfile.TemporaryDirectory() as folder:
        shifts = {"monday": 0, "tuesday": 0, "mislabelled": 1}
        for name, shift in shifts.items():
            trained(base, next_rows(480), shift).save_pretrained(Path(folder, name))
        fine_tunes = {name: Path(folder, name) for name in shifts}
        decision = certify_merge(base, fine_tunes, next_rows(800), incumbent="monday", rng=0)
        decision.save(Path(folder, "next"))  # A folder that from_pretrained loads.
        served = AutoModelForSequenceClassification.from_pretrained(fine_tunes["monday"]).to(DEVICE)
    print(decision)

    test = next_rows(800)
    print(
        f"\nError rate on 800 further rows: {error_rate(served, test):.1%} for Monday's model, "
        f"{error_rate(decision.model, test):.1%} for the decision's."
    )


if __name__ == "__main__":
    main()
