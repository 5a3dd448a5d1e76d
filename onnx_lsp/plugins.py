"""Rules, transformations and code actions register themselves when their module is imported."""

import importlib
import pkgutil


def import_modules_of(package: str) -> None:
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        importlib.import_module(module.name)
