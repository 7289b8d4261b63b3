"""Every file that dlmf downloads, pinned to a commit and to its content."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Source:
    """A file in a public git repository. `blob_hash` is what `git hash-object` prints for it."""

    repository: str
    commit: str
    path: str
    blob_hash: str

    @property
    def address(self) -> str:
        return f"https://raw.githubusercontent.com/{self.repository}/{self.commit}/{self.path}"


def _pin(repository: str, commit: str, hashes: Mapping[str, str]) -> dict[str, Source]:
    return {path: Source(repository, commit, path, blob_hash) for path, blob_hash in hashes.items()}


_SDK_DATASETS = "mmsdk/mmdatasdk/dataset/standard_datasets"
FOLD_FILES = {
    "mosei": f"{_SDK_DATASETS}/CMU_MOSEI/cmu_mosei_std_folds.py",
    "pom": f"{_SDK_DATASETS}/POM/pom_std_folds.py",
}

# By path within the repository, which is also the path within a mirror.
SOURCES: Mapping[str, Source] = {
    **_pin(
        "pliang279/MFN",
        "b0453fb6e21b581c796246a0c32a6551f2028c1b",
        {
            "data/X_test.h5": "accb7e77162a38b9e80d795f0145b1bf310dc17c",
            "data/X_train.h5": "174f63f5ceea7af785519d94506b28b1ffcbad74",
            "data/X_valid.h5": "b81c5cd24776541a3706d4805bd30e306c5e24d7",
            "data/y_test.h5": "45c2e02dd0a8dd80f6e8e6538049a3c83043d5cf",
            "data/y_train.h5": "2908208fec855004610658b6ad7b7f686a82e222",
            "data/y_valid.h5": "126769487590e1d1116e6ae7b3cadd27a0d16171",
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
            "new_data/pom/audio_test.h5": "d42383a50001adba3fa9e9e1eb274680df37b7af",
            "new_data/pom/audio_train.h5": "c8f1258e329179f6c9f2850052f688eac189ebcc",
            "new_data/pom/audio_valid.h5": "75bd708dd888724aac2ac01c82012de1920a255c",
            "new_data/pom/video_test.h5": "f8b8895043de3efd32793811fd80dd8f39ef88f7",
            "new_data/pom/video_train.h5": "98feefc3455a8aa8a5f0db51088394e1016f5385",
            "new_data/pom/video_valid.h5": "632296802b4ae09bbd9d46fa1e28d95c15af6b12",
            "new_data/pom/y_test.h5": "ffde5d237956ff7836e85aaf212498fc33fe9989",
            "new_data/pom/y_train.h5": "03d26f379d3084d5bf55a3fafa8b9ee08c1e9e35",
            "new_data/pom/y_valid.h5": "0342c9c9fce6595249c6bb8640b7c168ae9454b3",
            "new_data/youtube/audio_test.h5": "f73e0f29616ad0f35ec631617708abea82e5c051",
            "new_data/youtube/audio_train.h5": "bde59768a8db0631b3f7c9d2ba6700724977f218",
            "new_data/youtube/audio_valid.h5": "bb52e78b0c834e1ecbae314d4ceafdf0a729903f",
            "new_data/youtube/text_test_emb.h5": "bebbe78bae084979bda084c0ed25eec3602f7551",
            "new_data/youtube/text_train_emb.h5": "cd22fdf427e97af0de5c8356feedd84aba9a81e1",
            "new_data/youtube/text_valid_emb.h5": "979109ee715d72603d0a5121b3eaaddb65a48e6c",
            "new_data/youtube/video_test.h5": "4db8037d639ae864468354e959cce04336d79f4c",
            "new_data/youtube/video_train.h5": "3b5905e3365a43c90b4778ea6a64f167926c4d8b",
            "new_data/youtube/video_valid.h5": "e1a49a2b078f3b2bd3af190a250f1a557faeabdc",
            "new_data/youtube/y_test.h5": "b7599aca28cf1d0121f9ae98653c61f6330af03d",
            "new_data/youtube/y_train.h5": "a55e0fa28c69c8f44d043bfa4336d3675af0f720",
            "new_data/youtube/y_valid.h5": "b6c4b35a0cc94ece7524fa2bbf17ed806a9cb738",
        },
    ),
    **_pin(
        "yaochie/multimodal-baselines",
        "c9a5774a4f4f800ed6e659a3d58acd9c74cd7bf8",
        {
            "pom/glove.pom.npy": "35d4dfd1fe7610da4ea1d50ca71a0f4ddaca30a9",
            "pom/glove_mappings.pom.json": "6699495ffb39082fec388d85e1855097d7addb66",
            "pom/pom_test_ids.npy": "8186e3ee98b1b85bf73c9232a573362ba229ecd4",
            "pom/pom_train_ids.npy": "00eb624ce767502aff7719ee7e9fd7555c75e9e1",
            "pom/pom_valid_ids.npy": "ad2f703e500566d2da7c86ddb3d0e7b486493279",
        },
    ),
    **_pin(
        "soujanyaporia/multimodal-sentiment-analysis",
        "699dcc55e2fdbc9d821af99b0f7311d974fdde4b",
        {
            "data/transcripts.csv": "2cba61298a49ebb6d7f0bce42d37bef4a20d51c5",
        },
    ),
    **_pin(
        "CMU-MultiComp-Lab/CMU-MultimodalSDK",
        "4f2eadcd7e7b9e20e83b868cdad385b41830285c",
        {
            FOLD_FILES["mosei"]: "dfbb98db530175536654d344a9b580250ed326c0",
            FOLD_FILES["pom"]: "0e1ab1d5932b33f8a8e43f8dcfe12a2949c06024",
        },
    ),
}
