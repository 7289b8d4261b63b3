"""ICT-MMMO (Wöllmer et al. 2013)."""

from dlmf.data.benchmarks.benchmark import Benchmark
from dlmf.data.benchmarks.published import PublishedArrays
from dlmf.data.benchmarks.sources import MFN, pin

_SOURCES = pin(
    *MFN,
    {
        "new_data/mmmo/audio_test.h5": "2484532710b824fb8c612fdeb24a806502b70275",
        "new_data/mmmo/audio_train.h5": "43b53d1e063c3f2925d11829ce990be72428b545",
        "new_data/mmmo/audio_valid.h5": "4ab80596e7d4cdefceb3ff00e7c7a16ebad465a0",
        "new_data/mmmo/text_test_emb.h5": "d80d925e138bd5d8bcd4af632a708578170a4829",
        "new_data/mmmo/text_train_emb.h5": "9d3e4469b95a0b8efc6772b5ea3e64b77ad36ae4",
        "new_data/mmmo/text_valid_emb.h5": "69a229e2c06882fe885d384e6ff5a9f5e8355209",
        "new_data/mmmo/video_test.h5": "ef67d8472c9134fbdc83e26158eec76635d81f6a",
        "new_data/mmmo/video_train.h5": "e6fdbe8dd083a0e99783624d04338c8f349565e7",
        "new_data/mmmo/video_valid.h5": "4a55b478f8dea90aaf6d4133cb4ac24249d8e20c",
        "new_data/mmmo/y_test.h5": "19f9bcbc33e4f3af07c0e5ba78a19130edf3a4fb",
        "new_data/mmmo/y_train.h5": "cc283761a63a872a03767aea5ef76da437192054",
        "new_data/mmmo/y_valid.h5": "1eea5176f2b25c48edf3066113bc52d4f7bb55dd",
    },
)

BENCHMARK = Benchmark("mmmo", _SOURCES, PublishedArrays("mmmo"), label_range=(1, 5))
