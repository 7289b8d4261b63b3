"""Writes 9227165.tar.xz: what that commit stores for a user, from generated data.

    git worktree add ../released 9227165
    PYTHONPATH=../released python tests/released/make_archive.py

The archive is one working folder. Its expected.json holds each result's command and outcome. The outcome
of an interrupted command is what the same commit reaches on resuming it.
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
import transformers

import dlmf
from dlmf.cli.main import main
from dlmf.data.hdf5 import write_hdf5
from dlmf.data.loading import load_dataset

ARCHIVE = Path(__file__).resolve().with_name("9227165.tar.xz")
WORDS = ["good", "bad", "film", "very"]
OWN_FUSION = """
import math

from torch import nn

from dlmf.fusion import Fusion
from dlmf.fusion.steps import mask_scores


class Pooled(Fusion):
    def __init__(self, dims, out_dim, width):
        super().__init__(dims, out_dim)
        self.projections = nn.ModuleList(nn.Linear(dim, width) for dim in dims.values())
        self.output = nn.Linear(width, out_dim, bias=False)

    def fuse(self, steps, masks):
        pooled = [mask_scores(x.sum(2), mask).softmax(1)[:, None] @ x for x, mask in zip(steps, masks)]
        return self.output(math.prod(1 + project(x) for project, x in zip(self.projections, pooled)))
"""
OWN_SETTINGS = (
    "defaults: [_fusion_network, _self_]\nname: own\nfusion: {_target_: own_fusion.Pooled, width: 3}\n"
)

TRAINER = "trainer.max_epochs=4 trainer.learning_rate=0.02 trainer.device=cpu"
CUSTOM = f"dataset=custom dataset.path=arrays.h5 {TRAINER}"
SMALL = " ".join(f"model.hidden.{name}=3" for name in ("text", "audio", "video"))
TEXT = f"{SMALL} dataset.path=spoken.npz text_encoder.model=encoder text_encoder.layer=2"
TUNED = f"{TEXT} text_encoder=roberta_tuned text_encoder.tuned_layers=2 text_encoder.learning_rate=0.01"
MODELS = {name: f"model={name} {SMALL}" for name in ("tfn", "lmf", "ft_lmf", "dual_lmf", "mv_lstm")} | {
    "df": f"model=df {SMALL} model.combiner_hidden=3",
    "bc_lstm": f"model=bc_lstm {SMALL} model.joint_hidden=3",
    "marn": f"model=marn {SMALL} model.memory=3",
    "mctn": "model=mctn model.width=3",
    "svm": "model=svm",
    "constant": "model=constant",
    "classes": f"{SMALL} dataset.path=classes.npz dataset.task=classification",
    "svm_classes": "model=svm dataset.path=classes.npz dataset.task=classification",
    "targets": f"{SMALL} dataset.path=targets.npz",
    "groups": f"model=bc_lstm {SMALL} model.joint_hidden=3 dataset.path=groups.npz",
    "frozen": f"{TEXT} text_encoder=roberta",
    "tuned": TUNED,
    "own": f"model=own.yaml {SMALL}",
}
DEMO = f"dataset=demo model=lmf {SMALL} {TRAINER} trainer.batch_size=256"
SEARCH = "search.concurrency=1 trainer.max_epochs=4 trainer.device=cpu"
SWEEP = f"sweep dataset=custom dataset.path=arrays.h5 {SMALL} {SEARCH} search.trials=5 search.final_seeds=2"
PAPER = f"paper data=arrays.h5 {SEARCH} trials=3 seeds=1 targets=[table1] models=[svm,dual_lmf]"
FINISHED = {f"runs/{name}": f"train {CUSTOM} {settings}" for name, settings in MODELS.items()} | {
    "runs/demo": f"train {DEMO}",
    "sweeps/named": f"{SWEEP} model=lmf",
    "outputs/sweep/tfn": f"{SWEEP} model=tfn",
    "paper": PAPER,
}
INTERRUPTED = {
    "interrupted/custom": f"train {CUSTOM} {SMALL} trainer.modality_dropout=0.2",
    "interrupted/demo": f"train {DEMO} seed=2",
    "interrupted/tuned": f"train {CUSTOM} {TUNED} seed=2",
    "interrupted/sweep": f"{SWEEP} model=lmf seed=2",
    "outputs/sweep/dual_lmf": f"{SWEEP} model=dual_lmf",
    "interrupted/paper": PAPER,
}


def write_inputs():
    random = np.random.default_rng(0)
    real = np.arange(4) < random.integers(1, 5, (80, 1))
    features = {name: random.normal(size=(80, 4, 2)).round(1) * real[..., None] for name in ("text", "audio")}
    labels = features["text"][:, 0, 0] + features["audio"][:, 0, 1]
    write_hdf5(load_dataset("custom", features | {"labels": labels}), "arrays.h5")
    np.savez("classes.npz", **features, labels=np.array(["low", "mid", "high"])[np.digitize(labels, [-1, 1])])
    np.savez("targets.npz", **features, labels=np.c_[labels, labels**2], label_names=["plain", "squared"])
    np.savez("groups.npz", **features, labels=labels, ids=[f"video{n // 4}[{n % 4}]" for n in range(80)])
    transcripts = [" ".join(random.choice(WORDS, length)) for length in random.integers(1, 7, 80)]
    spoken = {"transcripts": transcripts, "labels": [float(text.count("good")) for text in transcripts]}
    np.savez("spoken.npz", audio=features["audio"], **spoken)

    tokens = {word: n for n, word in enumerate(["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}
    transformers.BertTokenizer(tokens).save_pretrained("encoder")
    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.RobertaConfig(
        vocab_size=len(tokens), max_position_embeddings=16, initializer_range=0.3, **sizes
    )
    torch.manual_seed(0)
    transformers.RobertaModel(config).save_pretrained("encoder")
    Path("own_fusion.py").write_text(OWN_FUSION)
    Path("own.yaml").write_text(OWN_SETTINGS)


def arguments_of(name, command):
    """A later setting replaces an earlier one. Under outputs/, a sweep names its own folder."""
    folder = [] if name.startswith("outputs/") else [f"hydra.run.dir={name}"]
    return list({word.partition("=")[0]: word for word in command.split() + folder}.values())


def interrupt(arguments):
    """As Ctrl-C does: after a run's second epoch, or in a search's third trial."""
    from dlmf.search.study import Study
    from dlmf.training import lightning

    save, finish, epochs = lightning.save_checkpoint, Study.finish, count(1)

    def save_and_stop(path, kind, progress):
        save(path, kind, progress)
        if arguments[0] == "train" and next(epochs) == 2:
            raise KeyboardInterrupt

    def stop_or_finish(study, number, result):
        if number == 2:
            raise KeyboardInterrupt
        finish(study, number, result)

    with (
        patch.multiple(lightning, save_checkpoint=save_and_stop, SECONDS_BETWEEN_SAVES=0),
        patch.object(Study, "finish", stop_or_finish),
    ):
        try:
            main(arguments)
        except (KeyboardInterrupt, SystemExit):
            return
    raise AssertionError(f"{arguments} was not interrupted")


def outcome(name, arguments):
    (folder,) = Path().glob(f"{name}-*" if name.startswith("outputs/") else name)
    found = {"command": arguments, "folder": str(folder)}
    found["metrics"] = {str(path): json.loads(path.read_text()) for path in folder.rglob("metrics.json")}
    found["trials"] = {str(path): path.read_text() for path in folder.rglob("trials.csv")}
    if arguments[0] != "paper":
        given = dict(word.split("=") for word in arguments[1:])
        found["data"] = given.get("dataset.path", "demo")
        table = dlmf.load(folder).predict(found["data"], make_splits=True, split="test")
        found["predictions"] = table.head(20).to_dict("list")
    return found


def make(work):
    os.chdir(work)
    sys.path.insert(0, str(work))
    write_inputs()
    commands = {name: arguments_of(name, command) for name, command in (FINISHED | INTERRUPTED).items()}
    for name, arguments in commands.items():
        (interrupt if name in INTERRUPTED else main)(arguments)
    unwanted = ("*.png", "*.pdf", "report.*", "tables", "figures", "run.log", "data", "__pycache__")
    stored = shutil.copytree(work, work.with_name("stored"), ignore=shutil.ignore_patterns(*unwanted))
    for name in INTERRUPTED:
        main(commands[name])
    expected = {name: outcome(name, arguments) for name, arguments in commands.items()}
    (stored / "expected.json").write_text(json.dumps(expected))
    with tarfile.open(ARCHIVE, "w:xz", preset=9) as archive:
        archive.add(stored, ".", filter=lambda entry: entry.replace(uname="", gname="", deep=False))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        (work := Path(temporary, "work")).mkdir()
        make(work)
