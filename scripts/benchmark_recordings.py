"""Times extraction against the usual loop over transformers and PyAV, on the same models and clips.

    python scripts/benchmark_recordings.py speed FOLDER --clips 24
    python scripts/benchmark_recordings.py words GIVEN/transcripts.csv MADE/transcripts.csv

`speed` prints CPU seconds on one thread, from the files to the features, with the models already loaded.
`words` prints the word error rate of one `dlmf extract` against the transcripts of another.
"""

import argparse
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import pandas as pd
import torch
import transformers

from dlmf.media.catalogue import Catalogue
from dlmf.media.decoding import Clip
from dlmf.media.extraction import Extractor
from dlmf.media.settings import MediaSettings

SETTINGS = MediaSettings()
Loop = Callable[[Path], Any]


def usual_sound(path: Path) -> np.ndarray:
    resampler = av.AudioResampler("flt", "mono", 16_000)
    with av.open(path) as container:
        parts = [part for frame in container.decode(audio=0) for part in resampler.resample(frame)]
    return np.concatenate([part.to_ndarray()[0] for part in parts])


def usual_speech(model: str) -> Loop:
    extractor = transformers.AutoFeatureExtractor.from_pretrained(model)
    network = transformers.AutoModel.from_pretrained(model)
    network = network.encoder if network.config.is_encoder_decoder else network

    def encode(path: Path) -> Any:
        inputs = extractor(usual_sound(path), sampling_rate=16_000, return_tensors="pt")
        return network(**inputs, output_hidden_states=True).hidden_states[SETTINGS.audio_layer]

    return encode


def usual_transcripts() -> Loop:
    processor = transformers.AutoProcessor.from_pretrained(SETTINGS.transcriber)
    network = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(SETTINGS.transcriber)

    def transcribe(path: Path) -> Any:
        inputs = processor(usual_sound(path), sampling_rate=16_000, return_tensors="pt")
        return processor.batch_decode(network.generate(**inputs, language="en"), skip_special_tokens=True)

    return transcribe


def usual_faces() -> Loop:
    processor = transformers.AutoImageProcessor.from_pretrained(SETTINGS.video_model)
    network = transformers.AutoModel.from_pretrained(SETTINGS.video_model)
    detector = cv2.CascadeClassifier(cv2.data.haarcascades + "haarcascade_frontalface_alt2.xml")  # type: ignore[attr-defined]

    def encode(path: Path) -> Any:
        crops = []
        with av.open(path) as container:
            every = round(float(container.streams.video[0].average_rate) / SETTINGS.frame_rate)
            for number, frame in enumerate(container.decode(video=0)):
                if number % every == 0:
                    pixels = np.asarray(frame.to_image())
                    smallest = [min(pixels.shape[:2]) // 10] * 2
                    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
                    if len(faces := detector.detectMultiScale(grey, 1.15, 3, minSize=smallest)):
                        left, top, side, _ = max(faces, key=lambda face: face[2])
                        crops.append(pixels[top : top + side, left : left + side])
        return crops and network(**processor(crops, return_tensors="pt")).last_hidden_state.mean(1)

    return encode


def ours(stage: str, **settings: Any) -> Callable[[list[Path]], Any]:
    extractor = Extractor(MediaSettings(**settings), None, torch.device("cpu"))

    def run(paths: list[Path]) -> Any:
        wanted = [range(len(paths))] if stage == "transcripts" else []
        return getattr(extractor, stage)(Catalogue.of([Clip(path) for path in paths], None), *wanted)

    return run


def cpu_seconds(run: Callable[[list[Path]], Any], paths: list[Path]) -> float:
    run(paths[:1])
    start = time.process_time()
    run(paths)
    return time.process_time() - start


def each(loop: Loop, paths: list[Path]) -> list[Any]:
    return [loop(path) for path in paths]


@torch.no_grad()
def speed(folder: Path, count: int, stages: list[str]) -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    transformers.logging.set_verbosity_error()
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".mp4", ".wav"))
    paths = paths[:: max(1, len(paths) // count)][:count]
    seconds = sum(Catalogue.of([Clip(path) for path in paths], None).seconds)
    pairs: dict[str, Any] = {
        "whisper": (ours("audio"), partial(usual_speech, SETTINGS.audio_model)),
        "wav2vec": (ours("audio", audio_model=SETTINGS.aligner), partial(usual_speech, SETTINGS.aligner)),
        "faces": (ours("video"), usual_faces),
        "transcripts": (ours("transcripts"), usual_transcripts),
    }
    print(f"{len(paths)} clips, {seconds:.0f} s\n| Stage | dlmf | Usual loop | Ratio | Times real time |")
    for stage in stages:
        mine, usual = (
            cpu_seconds(pairs[stage][0], paths),
            cpu_seconds(partial(each, pairs[stage][1]()), paths),
        )
        print(
            f"| {stage} | {mine:.1f} | {usual:.1f} | {usual / mine:.1f} | {seconds / mine:.1f} |", flush=True
        )


def edits(given: list[str], made: list[str]) -> int:
    """The fewest words to insert, delete or replace."""
    row = list(range(len(made) + 1))
    for count, word in enumerate(given, 1):
        above, row = row, [count]
        for place, other in enumerate(made):
            row.append(min(above[place] + (word != other), above[place + 1] + 1, row[-1] + 1))
    return row[-1]


def word_error_rate(*paths: Path) -> None:
    """Case and punctuation do not count."""
    tables = [pd.read_csv(path, index_col="id", keep_default_na=False)["transcript"] for path in paths]
    given, made = (
        table.map(lambda text: re.sub(r"[^\w ]", "", text.lower().replace("-", " ")).split())
        for table in tables
    )
    errors = given.combine(made, edits)
    print(f"{100 * errors.sum() / given.map(len).sum():.1f}% of {given.map(len).sum()} words. Most errors:")
    print(errors.astype(int).nlargest(3).to_string())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["speed", "words"])
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--clips", type=int, default=24)
    parser.add_argument("--stages", nargs="+", default=["whisper", "wav2vec", "faces", "transcripts"])
    options = parser.parse_args()
    if options.what == "speed":
        speed(options.paths[0], options.clips, options.stages)
    else:
        word_error_rate(*options.paths)
