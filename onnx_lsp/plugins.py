"""Finds the modules of a folder, such as the rules, so that adding one takes no other change."""

import importlib
import pkgutil
from types import ModuleType


def modules_of(package: str) -> list[str]:
    return [module.name for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")]


def import_modules_of(package: str) -> list[ModuleType]:
    return list(map(importlib.import_module, modules_of(package)))
