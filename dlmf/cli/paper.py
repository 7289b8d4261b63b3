"""`dlmf paper`, which the Makefile's table and figure targets call."""

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dlmf.cli.launch import run_folder
from dlmf.cli.report import publish
from dlmf.config.run import HARDWARE_SETTINGS
from dlmf.config.values import to_plain
from dlmf.paper.plan import Plan
from dlmf.paper.reproduce import plan_jobs, reproduce
from dlmf.report.outline import find
from dlmf.report.paper.outline import paper_outline
from dlmf.runs.folders import writing_to


def run(config: DictConfig) -> None:
    settings = to_plain(config)
    given = {override.lstrip("+").partition("=")[0] for override in HydraConfig.get().overrides.task}
    plan = Plan(
        run_folder(),
        **{name: settings[name] for name in ("targets", "models", "step_sizes", "ranks", "search")},
        shared={name: settings[name] for name in ("trainer", "logger")},
        fixed=[
            f"trainer.{name}"
            for name in settings["trainer"]
            if f"trainer.{name}" in given and name not in HARDWARE_SETTINGS
        ],
    )
    jobs = plan_jobs(plan, settings["data"] or settings["dataset"]["path"], settings["dataset"])
    with writing_to(plan.root):
        omissions = reproduce(plan, jobs, settings["dry_run"])
        if settings["dry_run"]:
            return
        if not omissions.failures or any(plan.root.glob("[!.]*/*/metrics.json")):
            publish(
                "Dual Low-Rank Multimodal Fusion, rerun",
                paper_outline(find([plan.root]), omissions=omissions.sentences),
            )
    omissions.require_no_failure()
