"""One bad fine-tune spoils a uniform soup, and not the certified merge.

A small convolutional network reads scikit-learn's handwritten digits. Four teams fine-tune it on
rows of their own, and one of them has its labels off by one and ten times the learning rate.
"""

import copy

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

from riskcert.torch import certify_merge


def trained(model, rows, epochs, rate=3e-3, shift=0):
    model = copy.deepcopy(model).train()
    optimizer = torch.optim.Adam(model.parameters(), lr=rate)
    for _ in range(epochs):
        for images, labels in DataLoader(rows, batch_size=25, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), (labels + shift) % 10).backward()
            optimizer.step()
    return model.eval()


def uniform_soup(models):
    soup = copy.deepcopy(models[0])
    states = [model.state_dict() for model in models]
    soup.load_state_dict({key: sum(s[key] for s in states) / len(states) for key in states[0]})
    return soup


def main():
    torch.manual_seed(0)
    pixels, digits = load_digits(return_X_y=True)
    images = torch.tensor(pixels / 16, dtype=torch.float32).reshape(-1, 1, 8, 8)
    first, *teams, holdout, test = random_split(
        TensorDataset(images, torch.tensor(digits)), [100, 125, 125, 125, 125, 600, 597]
    )
    network = nn.Sequential(
        nn.Conv2d(1, 16, 3),
        nn.BatchNorm2d(16),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(16 * 6 * 6, 64),
        nn.ReLU(),
        nn.Linear(64, 10),
    )
    base = trained(network, first, epochs=15)
    fine_tunes = {name: trained(base, rows, 20) for name, rows in zip("abc", teams, strict=False)}
    fine_tunes["mislabelled"] = trained(base, teams[3], 60, rate=3e-2, shift=1)

    decision = certify_merge(base, fine_tunes, DataLoader(holdout, batch_size=200), rng=0)
    print(decision)

    print(f"\nError rate on {len(test)} rows that nothing above has seen:")
    soup = uniform_soup(list(fine_tunes.values()))
    models = {"base": base, **fine_tunes, "uniform soup": soup, "certified merge": decision.model}
    images, labels = test[:]
    for name, model in models.items():
        print(f"  {name:16} {(model(images).argmax(1) != labels).float().mean():6.1%}")


if __name__ == "__main__":
    main()
