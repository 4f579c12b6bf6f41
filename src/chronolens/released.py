"""Import paths that a release named, and where their code is now. Programs and saved
configurations use them, so an entry is never removed."""

import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED_MODULES = {
    "chronolens.explain.attention": "chronolens.explain.events.attention",
    "chronolens.explain.attribution": "chronolens.explain.inputs.attribution",
    "chronolens.explain.case": "chronolens.explain.events.case",
    "chronolens.explain.controls": "chronolens.explain.events.controls",
    "chronolens.explain.lrp": "chronolens.explain.inputs.lrp",
    "chronolens.explain.own": "chronolens.explain.events.built_in",
    "chronolens.explain.pbone": "chronolens.explain.events.pbone",
    "chronolens.explain.pgexplainer": "chronolens.explain.events.pgexplainer",
    "chronolens.explain.tgnnexplainer": "chronolens.explain.events.tgnnexplainer",
    "chronolens.run": "chronolens.cli",
    "chronolens.run.cli": "chronolens.cli.main",
    "chronolens.tasks.confounders": "chronolens.tasks.links.confounders",
    "chronolens.tasks.link_prediction": "chronolens.tasks.links.module",
    "chronolens.tasks.node_regression": "chronolens.tasks.signals.module",
}


class MovedModules(MetaPathFinder, Loader):
    """Imports an old path as a module with the new one's names."""

    def find_spec(
        self, fullname: str, path: object = None, target: object = None
    ) -> ModuleSpec | None:
        if fullname not in MOVED_MODULES:
            return None
        is_package = any(name.startswith(f"{fullname}.") for name in MOVED_MODULES)
        return ModuleSpec(fullname, self, is_package=is_package)

    def exec_module(self, module: ModuleType) -> None:
        names = vars(import_module(MOVED_MODULES[module.__name__]))
        vars(module).update({name: names[name] for name in names if not name.startswith("__")})


def keep_importable() -> None:
    sys.meta_path.append(MovedModules())
