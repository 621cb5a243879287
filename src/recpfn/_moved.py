"""Modules that the first release had elsewhere. They can still be imported from there."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

HOMES = {  # a name is looked for in each of its new homes in turn
    "networks": "",
    "networks.attention": "models.transformer.attention",
    "networks.checkpoint": "persistence.checkpoint",
    "networks.config": "models.transformer.config models.evidence.config",
    "networks.evidence": "models.evidence.parameters",
    "networks.transformer": "models.transformer.network",
    "context": "",
    "context.selector": "models.transformer.selector",
    "ranking.baselines": "models.baselines.scorers",
    "ranking.evidence": "models.evidence.scorer",
    "ranking.transformer": "models.transformer.scorer",
    "data.output": "io.output",
    "data.limits": "io.limits",
    "explanation": "ranking.explanation",
    "plotting": "ranking.plotting",
    "sequences": "data.sequences",
    "storage": "persistence.storage",
    "vectors": "data.vectors",
}


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        homes = HOMES.get(name.removeprefix("recpfn.")) if name.startswith("recpfn.") else None
        return None if homes is None else ModuleSpec(name, self, is_package=not homes)

    def exec_module(self, module: ModuleType) -> None:
        for home in reversed(HOMES[module.__name__.removeprefix("recpfn.")].split()):
            vars(module).update({k: v for k, v in vars(import_module(f"recpfn.{home}")).items() if k[:2] != "__"})


def install() -> None:
    sys.meta_path.append(_Finder())
