"""Picks the subcommand. It imports nothing heavy, so that help answers at once."""

import atexit
import gc
import sys

# Command NAME is `run` in dlmf/cli/NAME.py, configured by conf/NAME.yaml.
COMMANDS = {
    "train": "Train one model and test its best epoch",
    "sweep": "Search settings, many trials at once, and test the best",
    "compare": "Train several models alike, and make a paper's table",
    "inspect": "Show a dataset's sizes, padding, missing values and labels",
    "extract": "Make features from recordings, and save them",
    "predict": "Apply a trained model to new data",
    "explain": "Show which steps and modalities predictions rest on",
    "export": "Save a trained model as ONNX",
    "report": "Compare runs in tables and figures, with error bars",
    "paper": "Rerun the Dual-LMF paper's tables and figures",
    "decompose": "Fit coupled CP models to tensors and matrices",
}


def usage() -> str:
    commands = "\n".join(f"  {name:<11}{summary}" for name, summary in COMMANDS.items())
    return (
        f"usage: dlmf COMMAND [setting=value ...]\n\n{commands}\n\n"
        "Try:   dlmf train model=dual_lmf dataset=demo\n"
        "`dlmf COMMAND --help` lists a command's settings. With -m, a list (seed=1,2,3) runs once per value."
    )


def _spare_the_collector() -> None:
    """Full collections would scan what torch and Lightning import, again and again: 1.4 s of a small run."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def main(arguments: list[str] | None = None) -> None:
    command, *overrides = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if command in ("-h", "--help", "help"):
        print(usage())
    elif command == "--version":
        from importlib.metadata import version

        print(version("dlmf"))
    elif command not in COMMANDS:
        sys.exit(f"error: no command {command!r}; choose from {', '.join(COMMANDS)}")
    else:
        _spare_the_collector()
        from dlmf.cli.launch import launch

        launch(command, overrides)
