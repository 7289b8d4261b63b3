"""Times every command, model and reader as a whole process, on small and large generated inputs.

    python scripts/benchmark_commands.py [WORD ...]

Words choose the rows whose names hold them. Training is one epoch, so start-up and reading are not hidden.
"""

import argparse
import os
import pickle
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np

MOSEI_WIDTHS = {"text": 300, "audio": 74, "video": 35}
# Samples, steps, and each modality's width.
INPUTS = {
    "small": (200, 20, MOSEI_WIDTHS),
    "large": (20_000, 20, MOSEI_WIDTHS),
    "long": (300, 500, {"text": 768, "audio": 74}),
    "five": (2_000, 8, {"text": 64, "audio": 32, "video": 32, "eeg": 32, "gaze": 4}),
}
# A file per clip: so many clips of up to 60 steps, and one of this many.
CLIPS, LONGEST_CLIP = 3_000, 6_000
TWO_SIZES = ("small", "large")
EVERY_INPUT = (*INPUTS, "clips")
PAPER = "_paper recipe=paper"
FUSIONS = ("dual_lmf", "ft_lmf", "tfn")
BASELINES = ("ridge", "svm")
DATA = "dataset.path={input}/data.h5"
TRAINED = "checkpoint={input}/dual_lmf"
FROM_PYTHON = (
    "import dlmf, numpy as np; data = dict(np.load('{input}/data.npz')); "
    "dlmf.load(dlmf.train(data, max_epochs=1).checkpoint).predict(data)"
)


def rows() -> list[tuple[str, str, tuple[str, ...]]]:
    """A name, the arguments of `python`, and the inputs to run them on. Later rows use earlier ones' runs."""
    train = f"-m dlmf train {DATA} trainer.max_epochs=1 model=NAME hydra.run.dir={{input}}/NAME"
    table = [(f"train {name}", train.replace("NAME", name), EVERY_INPUT) for name in FUSIONS]
    table += [("train dual_lmf, recipe=paper", train.replace("NAME", "dual_lmf") + PAPER, EVERY_INPUT)]
    table += [(f"train {name}", train.replace("NAME", name), (*TWO_SIZES, "clips")) for name in BASELINES]
    table += [
        (f"inspect {form}", f"-m dlmf inspect dataset.path={{input}}/data.{form}", TWO_SIZES)
        for form in ("h5", "npz", "pkl")
    ]
    sweep = f"-m dlmf sweep {DATA} search.trials=4 search.final_seeds=2 trainer.max_epochs=1"
    compare = f"-m dlmf compare {DATA} models=[dual_lmf,late] seeds=2 trainer.max_epochs=1"
    return [
        *table,
        ("sweep, 4 trials and 2 seeds", sweep, TWO_SIZES),
        ("compare, 2 models and 2 seeds", compare + " hydra.run.dir=compared/{input}", TWO_SIZES),
        ("predict", f"-m dlmf predict {TRAINED} {DATA}", EVERY_INPUT),
        ("explain", f"-m dlmf explain {TRAINED} {DATA}", EVERY_INPUT),
        ("export", f"-m dlmf export {TRAINED}", ("small", "five")),
        ("report, on those runs", "-m dlmf report runs={input}", TWO_SIZES),
        ("decompose", f"-m dlmf decompose dataset=custom {DATA}", ("small", "five")),
        ("Python: train, load, predict", f'-c "{FROM_PYTHON}"', TWO_SIZES),
    ]


def write_clips(folder: Path) -> None:
    random = np.random.default_rng(0)
    lengths = [LONGEST_CLIP, *random.integers(1, 61, CLIPS - 1)]
    for name in ("audio", "video"):
        (folder / name).mkdir(parents=True)
        for number, length in enumerate(lengths):
            np.save(folder / name / f"{number}", random.standard_normal((length, MOSEI_WIDTHS[name]), "f4"))
    splits = ["train"] * (CLIPS - 600) + ["valid", "test"] * 300
    lines = (f"{number},{random.normal():.3f},{split}\n" for number, split in enumerate(splits))
    (folder / "labels.csv").write_text("id,label,split\n" + "".join(lines))


def write_input(folder: Path) -> None:
    samples, steps, widths = INPUTS[folder.name]
    random = np.random.default_rng(0)
    real = np.arange(steps) < random.integers(1, steps + 1, (samples, 1))
    arrays: dict[str, np.ndarray] = {
        m: random.standard_normal((samples, steps, d), "f4") * real[..., None] for m, d in widths.items()
    }
    arrays |= {
        "labels": arrays["text"][:, 0, 0] + arrays["audio"][:, 0, 0],
        "groups": np.arange(samples) // 10,
    }
    folder.mkdir()
    with h5py.File(folder / "data.h5", "w") as file:
        file.update(arrays)
    if folder.name in TWO_SIZES:
        np.savez(folder / "data.npz", allow_pickle=False, **arrays)
        (folder / "data.pkl").write_bytes(pickle.dumps(arrays))


def measure(arguments: str, scratch: Path) -> str:
    """Wall seconds and the largest process's peak memory, or the error."""
    started = time.perf_counter()
    command = [sys.executable, *shlex.split(arguments)]
    with subprocess.Popen(command, cwd=scratch, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        said = process.stderr.read().decode() if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        return f"failed: {said.splitlines()[-1]}"
    return f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1e6:.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*")
    words = parser.parse_args().words
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        # In another process, because a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as writer:
            list(writer.map(write_input, [scratch / name for name in INPUTS]))
        write_clips(scratch / "clips/data")
        print("| Start-up | |\n|---|--:|")
        for arguments in ("-m dlmf --help", "-m dlmf train --help", "-c 'import torch'"):
            print(f"| `python {arguments}` | {measure(arguments, scratch)} |")
        print(f"\n| Command | {' | '.join(EVERY_INPUT)} |\n|---|{'--:|' * len(EVERY_INPUT)}")
        for title, arguments, inputs in rows():
            if not words or any(word in title for word in words):
                lines = {i: arguments.format(input=i).replace("clips/data.h5", "clips/data") for i in inputs}
                cells = [measure(lines[i], scratch) if i in lines else "" for i in EVERY_INPUT]
                print(f"| {title} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
