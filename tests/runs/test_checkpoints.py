import pytest
import torch

from dlmf.errors import DlmfError
from dlmf.runs.checkpoints import load_checkpoint, save_checkpoint


def test_damage_anywhere_is_refused_or_harmless(tmp_path):
    weights, path = torch.arange(1.0, 500), tmp_path / "best.ckpt"
    save_checkpoint(path, "test", {"weights": weights})
    sound = path.read_bytes()
    for start in range(0, len(sound), 13):
        path.write_bytes(
            sound[:start] + bytes(byte ^ 85 for byte in sound[start : start + 3]) + sound[start + 3 :]
        )
        try:
            assert torch.equal(load_checkpoint(path, "test")["weights"], weights)
        except DlmfError as error:
            assert "damaged" in str(error)
    middle = sound.index(weights[200:204].numpy().tobytes())
    path.write_bytes(sound[:middle] + bytes(16) + sound[middle + 16 :])
    with pytest.raises(DlmfError, match="damaged"):
        load_checkpoint(path, "test")
