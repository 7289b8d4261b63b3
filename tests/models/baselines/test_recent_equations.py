"""MFN, MulT, MISA, Self-MM, MMIM and ALMT against plain loops over unpadded samples."""

from itertools import combinations

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from dlmf.data.batches import Batch
from dlmf.models.baselines.mfn import stretch
from dlmf.modules.transformer import Attention
from dlmf.tasks import Classification, Regression
from dlmf.testing.tools import nudge

DIMS = {"text": 5, "audio": 3, "video": 4}
UNEQUAL = {"text": 7, "audio": 12, "video": 9}
TASK = Regression("regression", ["a", "b"], [0, 0], [1, 1])
pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def samples(features, masks):
    return [[features[name][row, masks[name][row]] for name in DIMS] for row in range(len(masks["text"]))]


def check(model, inputs, plain):
    expected = torch.stack([plain(*sample) for sample in samples(*inputs)])
    torch.testing.assert_close(model(*inputs).prediction, expected, rtol=1e-4, atol=1e-5)


def attend(query, key, value, heads):
    parts = zip(*(part.chunk(heads, 1) for part in (query, key, value)), strict=True)
    return torch.cat([(q @ k.T / q.shape[1] ** 0.5).softmax(1) @ v for q, k, v in parts], 1)


def attention(layer, queries, source):
    return layer.merge(attend(layer.query(queries), layer.key(source), layer.value(source), layer.heads))


def pre_norm(layer, steps, source=None):
    source = steps if source is None else source
    steps = steps + attention(layer.attention, layer.attention_norm(steps), layer.attention_norm(source))
    return steps + layer.network(layer.network_norm(steps))


def positions(steps):
    length, width = steps.shape
    angles = torch.outer(torch.arange(1, length + 1), torch.logspace(0, -4, width // 2))
    return torch.cat([angles.sin(), angles.cos()], 1)


def torch_lstm(layer, steps):
    """torch's own LSTM with the layer's weights: all states, and the last of each direction."""
    weights = list(layer.parameters())
    lstm = nn.LSTM(steps.shape[1], weights[1].shape[1], bidirectional=len(weights) == 8)
    lstm.load_state_dict(dict(zip(lstm.state_dict(), weights, strict=True)))
    states, (last, _) = lstm(steps)
    return states, last.flatten()


def projected_summaries(model, inputs):
    return [
        torch.stack([encoder.project(torch_lstm(encoder.lstm, steps)[1]) for steps in modality])
        for encoder, modality in zip(model.summaries.lstms, zip(*samples(*inputs), strict=True), strict=True)
    ]


def test_mfn(build, draw):
    model = nudge(build("mfn", DIMS, hidden={"text": 4, "other": 2}, memory=3, inner=5), 0.5)
    features, masks = draw(DIMS, {"text": 6, "audio": 1, "video": 6})
    lstms = list(map(nn.LSTMCell, DIMS.values(), (4, 2, 2)))
    for lstm, inputs, recurrent in zip(lstms, model.inputs, model.recurrent, strict=True):
        lstm.weight_ih, lstm.bias_ih, lstm.weight_hh = inputs.weight, inputs.bias, recurrent.weight
        lstm.bias_hh.zero_()
    for row, prediction in enumerate(model(features, masks).prediction):
        states, memory = [(torch.zeros(size), torch.zeros(size)) for size in (4, 2, 2)], torch.zeros(3)
        for step in (masks["text"][row] | masks["video"][row]).nonzero()[:, 0]:
            inputs = [features[name][row, 0 if name == "audio" else step] for name in DIMS]
            before, states = (
                states,
                [lstm(*pair) for lstm, *pair in zip(lstms, inputs, states, strict=True)],
            )
            cells = torch.cat([cell for _, cell in before + states])
            attended = model.attention(cells).softmax(0) * cells
            inner = (model.gates_from_cells(attended) + model.gates_from_memory(memory)).relu()
            retain, update = model.retain(inner[:5]).sigmoid(), model.update(inner[5:]).sigmoid()
            memory = retain * memory + update * model.proposal(attended).tanh()
        torch.testing.assert_close(
            prediction, model.head(torch.cat([*(hidden for hidden, _ in states), memory]))
        )


@given(
    st.lists(st.booleans(), min_size=1, max_size=9).filter(any),
    st.lists(st.booleans(), min_size=1, max_size=9).filter(any),
)
def test_stretching_repeats_every_step_and_averages_equal_runs(mask, moments):
    mask, moments = torch.tensor([mask]), torch.tensor([moments])
    steps, wanted = torch.arange(1.0, mask.shape[1] + 1) * mask, int(moments.sum())
    expected = steps[mask].repeat_interleave(wanted).view(wanted, -1).mean(1)
    torch.testing.assert_close(stretch(steps.unsqueeze(2), mask, moments)[moments][:, 0], expected)


@settings(max_examples=4)
@given(
    lengths=st.lists(st.tuples(*[st.integers(1, 7)] * 3), min_size=1, max_size=6),
    kernel_size=st.sampled_from([5, 1, 3]),
)
def test_mult(build, draw, lengths, kernel_size):
    model = nudge(build("mult", DIMS, width=8, heads=2, kernel_size=kernel_size), 0.1)
    masks = dict(zip(DIMS, torch.arange(7) < torch.tensor(lengths).T.unsqueeze(2), strict=True))
    features = {
        name: torch.randn(len(lengths), 7, dim) * masks[name].unsqueeze(2) for name, dim in DIMS.items()
    }

    def transform(transformer, steps, source=None):
        steps, source = (x if x is None else x.shape[1] ** 0.5 * x + positions(x) for x in (steps, source))
        for layer in transformer.layers:
            steps = pre_norm(layer, steps, source)
        return transformer.norm(steps)

    def plain(*sample):
        steps, lasts = [layer(x.T).T for layer, x in zip(model.convolutions, sample, strict=True)], []
        for target in range(3):
            sources = zip(
                model.crossmodal[2 * target : 2 * target + 2],
                steps[:target] + steps[target + 1 :],
                strict=True,
            )
            read = torch.cat(
                [transform(transformer, steps[target], source) for transformer, source in sources], 1
            )
            lasts.append(transform(model.own[target], read)[-1])
        return model.head(torch.cat(lasts) + model.residual(torch.cat(lasts)))

    check(model, (features, masks), plain)


def test_dropout_on_attention_keeps_the_mean():
    torch.manual_seed(0)
    layer, steps = Attention(4, 2, 2, 0.3), torch.randn(1, 3, 4)
    noisy = layer(*[steps.expand(4000, -1, -1)] * 2)
    assert noisy.std(0).min() > 0.02
    torch.testing.assert_close(noisy.mean(0), attention(layer, steps[0], steps[0]), rtol=0, atol=0.02)


def test_almt(build, draw):
    model = nudge(build("almt", DIMS, width=8, tokens=3, heads=2, head_width=5), 0.2)

    def embed(embedding, steps):
        steps = embedding.project(steps)
        return pre_norm(embedding.layer, torch.cat([embedding.tokens, steps + positions(steps)]))[:3]

    def plain(*sample):
        language, *others = map(embed, model.embeddings, sample)
        scales, hyper, query = [language + model.language_positions], model.hyper, model.query
        for layer in model.language_layers:
            scales.append(pre_norm(layer, scales[-1]))
        for layer, scale in zip(model.hyper_layers, scales, strict=True):
            pairs = zip(layer.keys_and_values, others, strict=True)
            read = sum(attend(layer.query(scale), *both(tokens).chunk(2, 1), 2) for both, tokens in pairs)
            hyper = layer.norm(hyper) + layer.merge(read)
        for layer in model.fusion_layers:
            query = pre_norm(layer, query, torch.cat([torch.zeros(1, 8), hyper]) + model.hyper_positions)
        return model.head(query[0])

    check(model, draw(DIMS, UNEQUAL), plain)


def test_misa(build, draw):
    model, inputs = nudge(build("misa", DIMS, hidden=3, width=6, inner=7), 0.3), draw(DIMS, UNEQUAL)
    whole = []
    for index, (encoder, project) in enumerate(zip(model.summaries.lstms, model.projections, strict=True)):
        lower = [torch_lstm(encoder.lower, sample[index]) for sample in samples(*inputs)]
        ends = [
            torch.cat([last, torch_lstm(encoder.upper, encoder.norm(states))[1]]) for states, last in lower
        ]
        whole.append(project(torch.stack(ends)))
    private = [layer(u).sigmoid() for layer, u in zip(model.private, whole, strict=True)]
    shared = [model.shared(u).sigmoid() for u in whole]
    for prediction, vectors in zip(model(*inputs).prediction, torch.stack(private + shared, 1), strict=True):
        mixed = model.mixer_norm(vectors + attention(model.mixer, vectors, vectors))
        torch.testing.assert_close(
            prediction, model.head(model.network_norm(mixed + model.network(mixed)).flatten())
        )

    def moment(x, order):
        return x.mean(0) if order == 1 else ((x - x.mean(0)) ** order).mean(0)

    def unit(x):
        return nn.functional.normalize(x - x.mean(0))

    similarity = sum(
        (moment(a, k) - moment(b, k)).norm() for a, b in combinations(shared, 2) for k in range(1, 6)
    )
    pairs = [*zip(private, shared, strict=True), *combinations(private, 2)]
    difference = sum((unit(a).T @ unit(b)).square().mean() for a, b in pairs)
    errors = [(model.decoders[m](private[m] + shared[m]) - whole[m]).square().mean() for m in range(3)]
    losses = model.losses(Batch(*inputs, torch.zeros(5, 2), torch.arange(5), torch.tensor(0)), TASK)
    found = [losses[name] for name in ("similarity", "difference", "reconstruction")]
    torch.testing.assert_close(
        found, [0.1 * similarity, 0.1 * difference, sum(errors) / 3], rtol=1e-3, atol=0
    )


def test_self_mm_and_its_labels_over_three_epochs(build, draw):
    model, inputs = (
        nudge(build("self_mm", DIMS, hidden=3, width=8, own_width=6), 0.5),
        draw(DIMS, UNEQUAL, (12,)),
    )
    targets, summaries = torch.randn(12, 2), projected_summaries(model, inputs)
    vectors = [view(x) for view, x in zip(model.views, [torch.cat(summaries, 1), *summaries], strict=True)]
    outputs = [head(vector) for head, vector in zip(model.heads, vectors, strict=True)]
    torch.testing.assert_close(model(*inputs).prediction, outputs[0])
    labels = [targets.clone() for _ in range(4)]

    def lean(view, row, target):
        own = labels[view][:, target]
        positive, negative = (
            (vectors[view][row] - vectors[view][side].mean(0)).norm() for side in (own > 0, own < 0)
        )
        return (negative - positive) / positive

    model.prepare(targets, TASK)
    for epoch, rows in [(epoch, rows) for epoch in (1, 2, 3) for rows in torch.randperm(12).split(7)]:
        parts = [{name: values[rows] for name, values in part.items()} for part in inputs]
        losses = model.losses(Batch(*parts, targets[rows], rows, torch.tensor(epoch - 1)), TASK)
        moved = [own.clone() for own in labels]
        for view, name in enumerate(DIMS, 1):
            errors = (labels[view] - targets).abs().tanh() * (outputs[view] - labels[view]).abs()
            torch.testing.assert_close(losses[f"unimodal_{name}"], errors[rows].mean(), rtol=1e-3, atol=1e-5)
            for row, target in [(row, target) for row in rows for target in (0, 1) if epoch > 1]:
                true, own, fused = targets[row, target], lean(view, row, target), lean(0, row, target)
                made = (true * own / fused / 2 + (true + own - fused) / 2).clamp(
                    *targets[:, target].aminmax()
                )
                moved[view][row, target] = ((epoch - 1) * labels[view][row, target] + 2 * made) / (epoch + 1)
        labels = moved
    torch.testing.assert_close(model.generator.labels, torch.stack(labels), rtol=1e-3, atol=1e-3)
    assert (labels[1] - targets).abs().mean() > 0.1


def test_mmim_and_its_memory_over_two_steps(build, draw):
    model, inputs = nudge(build("mmim", DIMS, hidden=8, width=6, memory=5), 0.3), draw(DIMS, UNEQUAL, (12,))
    targets, (text, *others) = torch.randn(12, 2), projected_summaries(model, inputs)
    fused = model.fusion(torch.cat([text, *others], 1))
    torch.testing.assert_close(model(*inputs).prediction, model.head(fused))
    expected = dict.fromkeys(("contrast", "likelihood", "entropy"), 0)
    for summary, guess in zip([text, *others], model.guesses, strict=True):
        cosines = torch.cosine_similarity(summary.unsqueeze(1), guess(fused), 2)
        expected["contrast"] += 0.1 * nn.functional.cross_entropy(cosines, torch.arange(12))
    for other, bound in zip(others, model.bounds, strict=True):
        errors = (other - bound.mean(text)) ** 2 / (2 * bound.log_variance(text).exp())
        expected["likelihood"] += 0.1 * errors.sum(1).mean()
        points, labels = (torch.cat([x, x[:5]]) for x in (bound.project(other).tanh(), targets))
        for side in [*(labels > 0).T, *(labels < 0).T]:
            expected["entropy"] -= 0.1 * (points[side].T.cov(correction=0) + 1e-5 * torch.eye(2)).logdet() / 8
    batch = Batch(*inputs, targets, torch.arange(12), torch.tensor(0))
    _, losses = (model.losses(batch, TASK) for _ in range(2))
    torch.testing.assert_close({name: losses[name] for name in expected}, expected, rtol=1e-4, atol=0)


def test_a_class_is_positive_for_its_own_output_alone():
    task = Classification.fit("classification", ["label"], torch.arange(3.0).unsqueeze(1).numpy())
    signed = task.signed_targets(torch.tensor([[2], [torch.nan]]))
    torch.testing.assert_close(signed, torch.tensor([[-1, -1, 1], [torch.nan] * 3]), equal_nan=True)


@pytest.mark.parametrize(("summary", "pool"), [("auto", lambda x: x.mean(0)), ("first", lambda x: x[0])])
def test_wide_text_is_pooled_and_comes_first(summary, pool, build, draw):
    dims = {"audio": 3, "text": 768}
    features, masks = draw(dims)
    text, _ = build("self_mm", dims, summary=summary).summaries(features, masks)
    expected = [pool(steps[mask]) for steps, mask in zip(features["text"], masks["text"], strict=True)]
    torch.testing.assert_close(text, torch.stack(expected))
