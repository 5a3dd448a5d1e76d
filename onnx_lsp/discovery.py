"""Finds the modules of a folder, such as the rules, and users' plugins. So adding one takes no other change."""

import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from onnx_lsp.errors import OnnxLspError

ENTRY_POINTS = "onnx_lsp.plugins"
plugin_files: list[Path] = []  # that have been loaded, and that a helper process must load too
_failures: list[str] | None = None


def modules_of(package: str) -> list[str]:
    return [module.name for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")]


def import_modules_of(package: str) -> list[ModuleType]:
    return list(map(importlib.import_module, modules_of(package)))


def load_installed_plugins() -> list[str]:
    """Imports them on the first call. Returns why some could not be, since one must not cost the others."""
    from importlib.metadata import entry_points

    global _failures
    if _failures is None:
        _failures = []  # a plugin that is being loaded may ask again
        for entry in entry_points(group=ENTRY_POINTS):
            try:
                entry.load()
            except (Exception, SystemExit) as error:
                _failures.append(f"the plugin `{entry.name}` could not be loaded ({type(error).__name__}: {error})")
    return _failures


def load_plugin_files(paths: Iterable[Path]) -> None:
    """Runs each of the user's files once."""
    for path in (each.resolve() for each in paths):
        if path in plugin_files:
            continue
        spec = importlib.util.spec_from_file_location(f"onnx_lsp_plugin_{len(plugin_files)}", path)
        if not path.is_file() or spec is None or spec.loader is None:
            raise OnnxLspError(f"the plugin {path} is no Python file")
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except Exception as error:
            raise OnnxLspError(f"the plugin {path} could not be loaded ({type(error).__name__}: {error})") from None
        plugin_files.append(path)
