"""`dlmf decompose`: fits a coupled CP model to a problem file, or to the modalities of a dataset."""

from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from dlmf.cli.launch import run_folder
from dlmf.config.composing import given_settings
from dlmf.config.values import CONFIG_FOLDER, flatten, to_plain, write_config
from dlmf.console import progress_bar, results
from dlmf.coupled.problems.loading import load_problem
from dlmf.coupled.problems.modalities import modalities_problem
from dlmf.coupled.problems.outputs import write_fit, write_projection
from dlmf.coupled.problems.problem import Problem, solve
from dlmf.coupled.problems.schema import FitSettings, validated
from dlmf.coupled.storage import load_fit
from dlmf.errors import DlmfError
from dlmf.passwords import without_secrets
from dlmf.runs.folders import holds_results_of
from dlmf.runs.results import ResultFolder

EXAMPLES = CONFIG_FOLDER / "problem"


def run(config: DictConfig) -> None:
    # Hydra would read `problem` as one of its own configs, so only the text that was typed is taken from it.
    name = HydraConfig.get().runtime.choices.get("problem")
    typed: Any = OmegaConf.to_container(
        OmegaConf.masked_copy(config, list(FitSettings.model_fields)), resolve=True
    )
    typed["select"] = {key: value for key, value in typed["select"].items() if value is not None}
    overrides = validated(FitSettings, typed, "the command line")
    folder = run_folder()
    settings = without_secrets(to_plain(config) | {"problem": name})
    _require_free(folder, settings)
    problem = _load(name, config)
    if config.project is not None:
        if unused := [*overrides.model_dump(exclude_defaults=True), *["init"] * (config.init is not None)]:
            raise DlmfError(f"{unused[0]} has no effect with project=, which keeps the saved fit's settings")
        fit = load_fit(str(config.project))
        write_config(folder / "config.yaml", settings)
        write_projection(folder, problem, fit)
        results.print(f"Scores and residuals: {folder / 'samples.csv'}", soft_wrap=True)
        return
    init = None if config.init is None else load_fit(str(config.init))

    with progress_bar() as bar:
        task = bar.add_task("Starting", total=None)

        def show(stage: str, sweep: int, objective: float) -> None:
            bar.update(task, description=f"Fitting {stage}: sweep {sweep}, objective {objective:.6g}")

        outcome = solve(problem, overrides, init, show)

    write_config(folder / "config.yaml", settings)
    diagnostics = write_fit(folder, problem, outcome)
    if (selection := outcome.selection) is not None:
        sigma = "" if selection.sigma is None else f" and sigma {selection.sigma:g}"
        results.print(f"Held-out entries chose rank {selection.rank}{sigma}.")
    results.print(repr(outcome.fit), soft_wrap=True)
    for dataset, line in diagnostics.items():
        results.print(f"Dataset {dataset}: {line}", soft_wrap=True)
    results.print(f"Factors, metrics and plots: {folder}", soft_wrap=True)


def _require_free(folder: Path, settings: dict[str, Any]) -> None:
    """Only a repeat of the same command may write over results. Settings added since then may be unset."""
    if holds_results_of("decompose", folder):
        saved, now = flatten(ResultFolder(folder).config), flatten(settings)
        typed = given_settings(HydraConfig.get().overrides.task).typed.keys() & now.keys()
        if any(saved.get(name) != now.get(name) for name in saved.keys() | typed):
            raise DlmfError(f"{folder} holds the results of another command; choose another folder")


def _load(name: str | None, config: DictConfig) -> Problem:
    examples = sorted(path.stem for path in EXAMPLES.glob("*.yaml"))
    choices = f"the path of a YAML file, or an example ({', '.join(examples)})"
    if (name is None) == (config.get("dataset") is None):
        raise DlmfError(f"give either dataset=NAME or problem=, which is {choices}")
    if name is None:
        from dlmf.build import build_dataset

        splits = [config.splits] if isinstance(config.splits, str) else list(config.splits or ())
        return modalities_problem(
            build_dataset(config.dataset), splits, config.standardise, not config.nonnegative
        )
    folder = None if config.folder is None else Path(str(config.folder)).expanduser()
    if (path := Path(name).expanduser()).is_file():
        return load_problem(path, folder)
    if name in examples:
        return load_problem(EXAMPLES / f"{name}.yaml", folder or Path())
    raise DlmfError(f"no problem {name}; give {choices}")
