"""Models, losses and data that are easy to misread: each is read rightly or refused."""

import copy
import math

import numpy as np
import pytest
import torch
from networks import base_and_tunes, jittered, linear, rows, same, snapshot
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pack_sequence, pad_sequence
from torch.utils.data import DataLoader, SubsetRandomSampler, TensorDataset

import riskcert as rc
from riskcert.torch import AutogradLoss, certify_last_layer, certify_merge, last_layer_problem
from riskcert.torch.batches import to_model

X, Y = rows()


class Then(nn.Module):
    def __init__(self, layer, finish):
        super().__init__()
        self.layer, self.finish = layer, finish

    def forward(self, x):
        return self.finish(self.layer(x))


def measured(base, data, loss="zero_one", **options):
    found = certify_merge(base, jittered(base, 1, size=1), data, loss, weights=[1], **options)
    return found.incumbent_risk, found.estimate, found.upper, found.n


def seeded(kind, *sizes):
    torch.manual_seed(0)
    return kind(*sizes)


@pytest.mark.parametrize("loss", ["zero_one", "log"])
@pytest.mark.parametrize(
    ("outputs", "finish"),
    [
        (1, torch.sigmoid),
        (1, lambda z: z.sigmoid().squeeze(1).double()),
        (2, lambda z: z.softmax(1)[:, 1]),
        (3, lambda z: functional.softmax(z, 1)),
        (3, lambda z: z.log_softmax(1)),
    ],
)
def test_probabilities_from_a_forward_method(loss, outputs, finish):
    layer, data = seeded(nn.Linear, 3, outputs), (X, Y % max(outputs, 2))
    expected = measured(layer, data, loss, cap=5)
    assert measured(Then(layer, finish), data, loss, cap=5) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("outputs", "finish"), [(1, lambda z: 1 / (1 + z.exp())), (3, lambda z: z.log_softmax(1).exp())]
)
def test_probabilities_made_by_hand_are_refused(outputs, finish):
    model = Then(seeded(nn.Linear, 3, outputs), finish)
    with pytest.raises(rc.InputError, match="looks like a probability"):
        measured(model, (X, Y % max(outputs, 2)), "log", cap=5)


def test_one_hot_targets_are_not_taken_for_many_labels():
    base = base_and_tunes()[0]
    with pytest.raises(rc.InputError, match="one-hot"):
        measured(base, (X, functional.one_hot(Y).float()))
    many = (X > 0).long()
    assert measured(base, (X, many))[0] == pytest.approx(((base(X) > 0) != many).double().mean())


def test_rows_without_a_target_do_not_dilute_the_risk():
    base, tunes = base_and_tunes()
    y = Y.masked_fill(torch.arange(600) % 3 > 0, -100)
    for loss in "log", nn.CrossEntropyLoss():
        expected = measured(base, (X[::3], Y[::3]), loss, cap=5)
        assert measured(base, (X, y), loss, cap=5) == pytest.approx(expected, abs=1e-6)
    found = certify_merge(base, tunes, (X, y), groups=np.arange(600) // 2, slices=Y)
    assert found.released
    assert found.n + found.search_rows == 200
    with pytest.raises(rc.InputError, match="has a target"):
        measured(base, (X, torch.full_like(Y, -100)))


def padded(batch):
    x, y = zip(*batch, strict=True)
    return pad_sequence(x, True), pad_sequence(y, True, -100)


def sequences(lengths, size):
    return DataLoader(
        list(zip(X.split(lengths), Y.split(lengths), strict=True)), size, collate_fn=padded
    )


@pytest.mark.parametrize(
    "loss",
    [
        "log",
        nn.CrossEntropyLoss(),
        functional.cross_entropy,
        lambda z, y: functional.cross_entropy(z, y, reduction="none"),
    ],
)
def test_padding_does_not_change_a_rows_loss(loss):
    base, lengths = base_and_tunes()[0], [20, 3, 7] * 20
    expected = measured(base, sequences(lengths, 60), "log", cap=5)
    classes_second = Then(base, lambda z: z.transpose(1, 2))
    for size in 1, 4:  # With one row a batch, some have as many tokens as classes.
        found = measured(classes_second, sequences(lengths, size), loss, cap=5)
        assert found == pytest.approx(expected, abs=1e-5)


def test_a_wrong_guess_at_the_class_axis_is_not_kept():
    model = Then(base_and_tunes()[0], lambda z: z.transpose(1, 2))
    with pytest.raises(rc.InputError, match="axis"):
        measured(model, sequences([3, 20, 7] * 20, 1))


def test_regression_shapes():
    base, y = seeded(nn.Linear, 3, 1), X[:, 0]
    expected = measured(base, (X, y), "squared", cap=4)
    for loss in nn.MSELoss(), functional.mse_loss:
        assert measured(base, (X, y), loss, cap=4) == pytest.approx(expected, abs=1e-5)
    with pytest.raises(rc.AssumptionError, match="loss of a row depends on the other rows"):
        measured(base, (X, y), lambda z, y: ((z - y) ** 2).mean(1), cap=4)
    whole = X, torch.where(Y > 0, -100, 1)  # A number like any other, here.
    assert measured(base, whole, nn.L1Loss(), cap=200) == pytest.approx(
        measured(base, whole, "absolute", cap=200), abs=1e-4
    )
    grid = Then(nn.Linear(3, 6), lambda z: z.reshape(-1, 2, 3))
    with pytest.raises(rc.InputError, match="one output per target"):
        measured(grid, (X, torch.zeros(600, 3, 2)), "squared", cap=4)


def test_a_loss_that_hides_nan_outputs_does_not_release():
    base, broken = linear(torch.eye(3)), linear(torch.full((3, 3), math.nan))
    data = X, torch.zeros_like(Y)
    found = certify_merge(base, broken, data, lambda z, y: z.argmax(1) != y, support=(0, 1))
    assert not found.released


@pytest.mark.parametrize("certify", [measured, last_layer_problem])
@pytest.mark.parametrize(
    "mix", [lambda x: x - x.mean(0), lambda x: functional.batch_norm(x, None, None, training=True)]
)
def test_outputs_that_depend_on_the_batch_are_refused(certify, mix):
    model = nn.Sequential(Then(nn.Identity(), mix), base_and_tunes()[0])
    with pytest.raises(rc.AssumptionError, match="output for a row depends on the other rows"):
        certify(model, (X, Y))


@pytest.mark.parametrize("certify", [measured, last_layer_problem])
def test_random_samplers_and_layers_leave_the_global_seed_alone(certify):
    model = nn.Sequential(Then(nn.Identity(), functional.dropout), base_and_tunes()[0])
    loader = DataLoader(TensorDataset(X, Y), 100, sampler=SubsetRandomSampler(range(600)))
    seed = torch.get_rng_state()
    certify(model, loader)
    assert torch.equal(torch.get_rng_state(), seed)


class Enclosing(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.norm, self.layer = nn.BatchNorm1d(3), layer
        self.run = lambda x: self.layer(self.norm(x))

    def forward(self, x):
        return self.run(x)


def test_a_closure_over_the_model_runs_the_copy():
    base, tunes = base_and_tunes()
    model = Enclosing(base)
    before = snapshot(model)
    found = certify_merge(model, Enclosing(tunes["a"]), (X, Y))
    assert same(snapshot(model), before)
    assert found.released
    assert torch.equal(found.model(X), found.model.layer(found.model.norm(X)))


def test_search_rows_cut_from_the_holdout_are_refused():
    x, y = X.numpy(), Y.numpy()
    for data, search in ((x, y), (x, y)), ((X, Y), (X[:100], Y[:100])), ((x, y), (X[5:9], Y[5:9])):
        with pytest.raises(rc.InputError, match="shares rows"):
            certify_merge(*base_and_tunes(), data, search=search)
    found = certify_merge(*base_and_tunes(), (x[::2], y[::2]), search=(x[1::2], y[1::2]))
    assert any("no row or group" in assumption for assumption in found.assumptions)


def test_the_split_is_fair_on_rows_that_the_same_seed_shuffled():
    order, seen = Y.argsort()[np.random.default_rng(0).permutation(600)], []

    def forward(model, batch):
        seen.append(batch[1])
        return model(batch[0]), batch[1]

    loader = DataLoader(TensorDataset(X[order], Y[order]), 600)
    certify_merge(*base_and_tunes(), loader, forward=forward, rng=0)
    assert (seen[-1].bincount() / Y.bincount()).min() > 0.7


@pytest.mark.parametrize("column", ["groups", "slices"])
def test_columns_cannot_be_matched_to_a_shuffled_stream(column):
    def stream(shuffle):
        return iter(DataLoader(TensorDataset(X, Y), 50, shuffle))

    options = {column: np.arange(600) // 6}
    assert certify_merge(*base_and_tunes(), stream(False), **options).released
    with pytest.raises(rc.InputError, match="shuffled stream"):
        certify_merge(*base_and_tunes(), stream(True), **options)


def test_any_collection_of_fine_tunes():
    base, tunes = base_and_tunes()
    expected = certify_merge(base, tunes, (X, Y), rng=0).upper
    for given in tunes.values(), nn.ModuleList(tunes.values()), nn.ModuleDict(tunes):
        assert certify_merge(base, given, (X, Y), rng=0).upper == expected


def test_packed_sequences_keep_their_lengths_on_the_cpu():
    moved = to_model(nn.Linear(3, 3, device="meta"), [pack_sequence([X[:3], X[:2]]), Y[:2]])[0]
    assert moved.data.is_meta
    assert moved.batch_sizes.tolist() == [2, 2, 1]


def test_inference_mode_gives_a_model_that_can_be_trained():
    base, tunes = base_and_tunes()
    network = nn.Sequential(nn.Tanh(), base)
    with torch.inference_mode():
        found = certify_merge(base, tunes, (X, Y)), certify_last_layer(network, (X, Y))
    for decision in found:
        assert decision.released
        assert not any(map(torch.is_inference, decision.model.parameters()))


def test_no_bound_is_derived_from_a_tanh_that_a_hook_stretches():
    model = nn.Sequential(nn.Tanh(), base_and_tunes()[0])
    model[0].register_forward_hook(lambda module, inputs, output: output + (inputs[0] > 9) * 50)
    assert last_layer_problem(model, (X, Y)).norm_bound is None


def test_a_last_layer_that_is_not_just_linear_is_refused():
    class Tempered(nn.Linear):
        def forward(self, x):
            return super().forward(x) / 10

    hooked, fed = nn.Linear(3, 3), nn.Linear(3, 3)
    hooked.register_forward_hook(lambda module, inputs, output: -output)
    fed.register_forward_pre_hook(lambda module, inputs: inputs[0].clamp(-1, 1))
    for head in Tempered(3, 3), hooked, fed:
        with pytest.raises(rc.InputError, match="hooks or a forward"):
            certify_last_layer(nn.Sequential(nn.Tanh(), head), (X, Y), norm_bound=2)


def test_a_last_layer_with_two_names_is_replaced_under_both():
    class Twice(nn.Module):
        def __init__(self, head):
            super().__init__()
            self.head, self.layers = head, nn.Sequential(nn.Tanh(), head)

        def forward(self, x):
            return self.layers(x)

    head = base_and_tunes()[0]
    found = certify_last_layer(Twice(head), (X, Y), rng=0)
    plain = nn.Sequential(nn.Tanh(), copy.deepcopy(head))
    expected = certify_last_layer(plain, (X, Y), rng=0)
    assert found.released
    assert torch.equal(found.model(X), expected.model(X))


def test_a_nan_derivative_is_an_error():
    loss = AutogradLoss(lambda score, y: ((score - y) ** 2).sqrt(), (1, 0))
    with pytest.raises(rc.AssumptionError, match="nan"):
        loss.derivative(np.zeros(1), np.zeros(1), 1)
