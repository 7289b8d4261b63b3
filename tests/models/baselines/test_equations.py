"""Each network against a plain loop over samples, steps and modalities."""

import pytest
import torch
from torch import nn

from dlmf.lightning import FusionModule, MultimodalDataModule

DIMS = {"text": 5, "audio": 3, "video": 4}
HIDDEN = {"text": 4, "audio": 2, "video": 6}
UNITS = {"text": [0, 1, 2, 3], "audio": [4, 5], "video": [6, 7, 8, 9, 10, 11]}
STEPS = {"text": 6, "audio": 1, "video": 6}


def moments(features, masks, row):
    for step in range(6):
        if masks["text"][row, step] or masks["video"][row, step]:
            yield {name: features[name][row, min(step, STEPS[name] - 1)] for name in DIMS}


def advance(cell, admit, keep, candidate, emit):
    cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell


def both_ways(layer, steps):
    """torch's own bidirectional LSTM with the layer's weights, on an unpadded sequence."""
    lstm = nn.LSTM(steps.shape[1], layer.onward.lstm.hidden_size, bidirectional=True)
    lstm.load_state_dict(dict(zip(lstm.state_dict(), layer.parameters(), strict=True)))
    return lstm(steps)[0]


def in_context(layer, steps):
    return layer.dense(both_ways(layer.lstm, steps)).tanh()


def test_deep_fusion_combines_one_prediction_per_modality(build, draw):
    model, (features, masks) = build("df", DIMS), draw(DIMS)
    for row, prediction in enumerate(model(features, masks).prediction):
        means = [features[name][row, masks[name][row]].mean(0) for name in DIMS]
        votes = [expert(mean) for expert, mean in zip(model.experts, means, strict=True)]
        assert [len(vote) for vote in votes] == [2, 2, 2]
        torch.testing.assert_close(prediction, model.combiner(torch.cat(votes)))


def test_mv_lstms_masked_weights_lie_end_to_end_as_cudnn_needs(build):
    weights = build("mv_lstm", DIMS, hidden=HIDDEN).cells.weights()
    address = weights[0].untyped_storage().data_ptr()
    for weight in weights:
        assert weight.is_contiguous() and weight.data_ptr() == address
        address += weight.nbytes


@pytest.mark.parametrize(("own", "other"), [(0.5, 0.5), (1, 0), (0, 1)])
def test_mv_lstm_is_a_cell_per_view(own, other, build, draw):
    model = build("mv_lstm", DIMS, hidden=HIDDEN, own_share=own, other_share=other)
    features, masks = draw(DIMS, STEPS)
    lstm = model.cells.lstm
    inputs = dict(zip(DIMS, lstm.weight_ih_l0.view(4, 12, -1).split(list(DIMS.values()), 2), strict=True))
    recurrent, bias = lstm.weight_hh_l0.view(4, 12, 12), (lstm.bias_ih_l0 + lstm.bias_hh_l0).view(4, 12)
    for row, prediction in enumerate(model(features, masks).prediction):
        hidden, cell = torch.zeros(12), torch.zeros(12)
        for step in moments(features, masks, row):
            before = hidden.clone()
            for name, units in UNITS.items():
                read = units[: int(own * len(units))]
                for theirs in (theirs for theirs in UNITS.values() if theirs != units):
                    read += theirs[int((1 - other) * len(theirs)) :]
                gates = inputs[name] @ step[name] + recurrent[:, :, read] @ before[read] + bias
                hidden[units], cell[units] = advance(cell[units], *gates[:, units])
        torch.testing.assert_close(prediction, model.head(hidden))


def test_marn_is_an_lstm_per_modality_with_a_shared_memory(build, draw):
    model, (features, masks) = build("marn", DIMS, hidden=HIDDEN, attentions=3, memory=5), draw(DIMS, STEPS)
    own, shared = model.recurrent.weight.view(4, 12, 17).split(12, 2)
    reduction, bias = model.reduction.weight.view(3, 5, 3, 12), model.reduction.bias.view(3, 5)
    for row, prediction in enumerate(model(features, masks).prediction):
        hidden, cell, memory = torch.zeros(12), torch.zeros(12), torch.zeros(5)
        for step in moments(features, masks, row):
            for (name, units), layer in zip(UNITS.items(), model.inputs, strict=True):
                earlier = own[:, :, units] @ hidden[units] + shared @ memory
                admit, keep, emit, candidate = layer(step[name]).view(4, -1) + earlier[:, units]
                hidden[units], cell[units] = advance(cell[units], admit, keep, candidate, emit)
            attended = torch.stack(
                [12 * part.softmax(0) * hidden for part in model.attention(hidden).chunk(3)]
            )
            reduced = [
                (reduction[number] * attended)[:, :, units].sum((1, 2)) + bias[number]
                for number, units in enumerate(UNITS.values())
            ]
            memory = model.writer(torch.cat(reduced).relu()).tanh()
        torch.testing.assert_close(prediction, model.head(torch.cat([hidden, memory])))


def test_bc_lstm_reads_the_samples_of_each_group_and_no_filler(build, draw):
    model, (features, masks) = build("bc_lstm", DIMS), draw(DIMS, {**STEPS, "video": 3}, leading=(3, 5))
    sizes = [5, 3, 1]
    for mask in masks.values():
        mask[:, 0, 0] = True
        mask &= (torch.arange(5) < torch.tensor(sizes)[:, None])[:, :, None]
    assert not masks["audio"][0].all()
    for group, prediction in enumerate(model(features, masks).prediction):
        states = []
        for name, layer in zip(DIMS, model.layers, strict=True):
            rows = [row for row in range(sizes[group]) if masks[name][group, row].any()]
            means = [features[name][group, row, masks[name][group, row]].mean(0) for row in rows]
            states.append(torch.zeros(sizes[group], layer.dense.out_features))
            states[-1][rows] = in_context(layer, torch.stack(means))
        expected = model.head(in_context(model.joint, torch.cat(states, 1)))
        torch.testing.assert_close(prediction[: sizes[group]], expected)


def test_bc_lstm_without_groups_reads_steps_of_any_length(build, draw):
    model, (features, masks) = build("bc_lstm", DIMS), draw(DIMS, {"text": 6, "audio": 9, "video": 5})
    for row, prediction in enumerate(model(features, masks).prediction):
        states = [
            in_context(layer, features[name][row, masks[name][row]])
            for name, layer in zip(DIMS, model.layers, strict=True)
        ]
        length = max(map(len, states))
        joined = torch.cat([torch.cat([s, torch.zeros(length - len(s), s.shape[1])]) for s in states], 1)
        torch.testing.assert_close(prediction, model.head(in_context(model.joint, joined)).mean(0))


def test_batches_of_groups_hold_about_as_many_samples_as_other_batches():
    splits = {
        name: {"text": torch.randn(100, 2, 3).numpy(), "labels": torch.randn(100).numpy()}
        | {"groups": [f"{name}{row // 10}" for row in range(100)]}
        for name in ("train", "valid", "test")
    }
    data = MultimodalDataModule(splits, batch_size=20)
    FusionModule.for_data(data, model="bc_lstm")
    assert [batch.rows.shape for batch in data.train_dataloader()] == [(2, 10)] * 5


def decode(decoder, encoded):
    outputs = []
    for state in decoder.lstm.lstm(encoded)[0]:
        context = (encoded @ decoder.query(state)).softmax(0) @ encoded
        outputs.append(decoder.mix(torch.cat([state, context])).tanh())
    return torch.stack(outputs)


def test_mctn_translates_there_back_and_onward(build, draw):
    model, (features, masks) = build("mctn", DIMS, source_dropout=0.0).train(), draw(DIMS, STEPS)
    predictions, auxiliary_loss = model(features, masks)
    errors = {name: [] for name in DIMS}
    for row, prediction in enumerate(predictions):
        steps = masks["text"][row].nonzero()[:, 0]
        first = both_ways(model.encoder, model.from_source(features["text"][row, steps]))
        audio = model.to_target(decode(model.decoder, first))
        text = model.to_source(decode(model.decoder, both_ways(model.encoder, model.from_target(audio))))
        second = both_ways(model.second_encoder, first)
        video = model.to_further[0](decode(model.second_decoder, second))
        for name, translation in {"text": text, "audio": audio, "video": video}.items():
            for step, values in zip(steps.clamp(max=STEPS[name] - 1), translation, strict=True):
                if masks[name][row, step]:
                    errors[name].append((values - features[name][row, step]).square().mean())
        states = model.reader.lstm(second)[0]
        torch.testing.assert_close(prediction, model.head(model.salience(states)[:, 0].softmax(0) @ states))
    torch.testing.assert_close(
        auxiliary_loss, 0.1 * sum(torch.stack(part).mean() for part in errors.values())
    )


def test_mctn_translates_a_one_step_source_to_the_mean_of_a_sequence(build, draw):
    dims = {"text": 5, "audio": 3}
    model, (features, masks) = (
        build("mctn", dims, source_dropout=0.0).train(),
        draw(dims, {"text": 1, "audio": 6}),
    )
    means = features["audio"].sum(1, keepdim=True) / masks["audio"].sum(1)[:, None, None]
    averaged = model(features | {"audio": means}, masks | {"audio": torch.ones(5, 1, dtype=torch.bool)})
    torch.testing.assert_close(model(features, masks), averaged)


@pytest.mark.parametrize(
    ("dims", "source"), [({"audio": 3, "text": 5}, "text"), ({"b": 2, "a": 3, "c": 1}, "b")]
)
def test_mctn_predicts_from_its_source_alone(dims, source, build, draw):
    model, (features, masks) = build("mctn", dims), draw(dims)
    alone = model({source: features[source]}, {source: masks[source]})
    torch.testing.assert_close(alone.prediction, model(features, masks).prediction)
