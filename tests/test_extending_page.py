"""Runs docs/extending.md and docs/lightning.md as a reader would."""

import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import pandas as pd
import pytest

from dlmf.testing import FusionTests

PAGE = Path(__file__).parents[1] / "docs/extending.md"


def test_the_page_runs(cli, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    commands, scripts = [], []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        if name := re.match(r"# (\w+\.\w+)\n", code):
            (tmp_path / name[1]).write_text(code, encoding="utf-8")
        elif language == "bash":
            commands += map(shlex.split, code.splitlines())
        else:
            scripts.append(code)

    for program, *arguments in commands:
        if program == "dlmf":
            # Each command of a reader's starts without the module.
            sys.modules.pop("gated", None)
            cli(*arguments)
        else:
            exec((tmp_path / arguments[0]).read_text(encoding="utf-8"), names := {})
            suite = names["TestGatedFusion"]()
            for check in (name for name in vars(FusionTests) if name.startswith("test_")):
                getattr(suite, check)()
    sys.modules.pop("gated")
    with pytest.raises(SystemExit, match=r"trust=\[gated\]"):
        cli("predict", "checkpoint=run", "dataset=demo")

    monkeypatch.setitem(sys.modules, "reader", reader := ModuleType("reader"))
    scripts += re.findall(
        r"```python\n(.*?)```", PAGE.with_name("lightning.md").read_text("utf-8"), re.DOTALL
    )
    exec("\n".join(scripts), names := vars(reader))
    assert names["trainer"].global_step == 96
    sys.modules.pop("gated")
    written = pd.read_csv(next(tmp_path.glob("outputs/predict/*/predictions.csv"))).query("split == 'test'")
    assert names["table"].prediction.tolist() == pytest.approx(written.prediction.tolist())
    assert pd.read_csv(next(tmp_path.glob("outputs/explain/*/steps.csv"))).attention.notna().all()
    assert next(tmp_path.glob("outputs/export/*/model.onnx")).stat().st_size > 0
