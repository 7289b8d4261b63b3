import numpy as np
import pytest
import torch
import transformers

WORDS = ["good", "bad", "film", "very", "a", "the", "plot", "##s", "[", "]", "pad"]
SIZES = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "max_position_embeddings": 40}


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """Saves a small random model of a family, with a tokenizer, and returns its folder."""

    def make(family="roberta", seed=0, **changes):
        folder = tmp_path_factory.mktemp(family)
        vocabulary = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
        tokenizer = transformers.BertTokenizer({word: number for number, word in enumerate(vocabulary)})
        tokenizer.save_pretrained(folder)
        inner = {"hidden_dim" if family == "distilbert" else "intermediate_size": 24}
        config = transformers.AutoConfig.for_model(
            family,
            vocab_size=len(vocabulary),
            pad_token_id=1,
            initializer_range=0.3,
            **SIZES | inner | changes,
        )
        torch.manual_seed(seed)
        transformers.AutoModel.from_config(config).save_pretrained(folder)
        return folder

    return make


@pytest.fixture(scope="session")
def roberta(tiny_model):
    return tiny_model()


@pytest.fixture
def spoken():
    """Transcripts whose label is their share of "good", with noise for audio and no text features."""
    random, data = np.random.default_rng(0), {}
    for name, samples in {"train": 64, "valid": 16, "test": 16}.items():
        words = [random.choice(WORDS[:4], random.integers(1, 9)) for _ in range(samples)]
        data[name] = {
            "transcripts": [" ".join(sample) for sample in words],
            "audio": np.float32(random.normal(size=(samples, 3, 2))),
            "groups": [f"{name}{row % 3}" for row in range(samples)],
            "labels": np.array([np.mean(sample == "good") for sample in words]),
        }
    return data
