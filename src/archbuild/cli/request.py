"""From parsed options to a plan, and from a plan to wheels."""

import re
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from archbuild.build.options import BuildOptions
from archbuild.build.pipeline import Built, build
from archbuild.cli.output import print_notes
from archbuild.cli.watcher import TerminalWatcher
from archbuild.cuda.arch import listed
from archbuild.cuda.target import Target, resolve_target
from archbuild.errors import BadInput
from archbuild.plan.model import BuildPlan, Plan
from archbuild.plan.planner import make_plan
from archbuild.recipe.catalog import load_package
from archbuild.wheelhouse.store import Wheelhouse

_TOGGLE = re.compile(r"([A-Za-z]\w*)=([^=]*)")
_TARGET_OPTIONS = ("driver", "cuda", "torch", "python", "glibc", "image")


def plan_request(options: Mapping[str, Any]) -> tuple[Plan, Target]:
    toggles: dict[str, str] = {}
    specs = []
    for word in options["words"]:
        if (toggle := _TOGGLE.fullmatch(word)) and not Path(word).exists():
            toggles[toggle[1]] = toggle[2]
        elif word not in specs:
            specs.append(word)
    if not specs:
        raise BadInput("nothing to build", "Name a recipe (vllm, vllm==0.3.0) or a project's path.")
    if options["source"] and len(specs) > 1:
        raise BadInput("--source fits one recipe only", "Build them one at a time.")
    packages = [load_package(spec, options["recipes"], options["source"]) for spec in specs]
    if len({package.name for package in packages}) < len(packages):
        raise BadInput("one package is named twice", "Build one version at a time.")
    target = resolve_target(options["arch"], **{name: options[name] for name in _TARGET_OPTIONS})
    print_notes(target.notes)
    return make_plan(packages, toggles, target), target


def warnings_of(plan: BuildPlan) -> list[str]:
    never_built = f"This combination for {plan} is planned only: it has never been built."
    return [*plan.advice.warnings, *([never_built] if plan.advice.built_before is False else [])]


def build_plan(plan: Plan, options: Mapping[str, Any]) -> list[Built]:
    how = BuildOptions(**{field.name: options[field.name] for field in fields(BuildOptions)})
    wheelhouse = Wheelhouse(options["wheelhouse"])
    results = []
    for each in plan.builds:
        watcher = TerminalWatcher(f"building {each} for {listed(each.archs)}", warnings_of(each))
        try:
            results.append(build(each, wheelhouse, how, watcher))
        finally:
            watcher.close_line()
    return results
