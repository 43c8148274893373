"""Digests of the installed source code, for stage keys and for provenance."""

import ast
import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import cobra_jobs
import cobra_model
import feature_store

# These modules locate, schedule and configure the stages. What they contribute to an output is in
# the stage's key as a value, so neither they nor their imports count as the stage's code.
ORCHESTRATION_MODULES = {
    "cobra_jobs.config",
    "cobra_jobs.errors",
    "cobra_jobs.pipeline.code_digests",
    "cobra_jobs.pipeline.context",
    "cobra_jobs.pipeline.plan",
    "cobra_jobs.workspace.digests",
    "cobra_jobs.workspace.layout",
    "cobra_jobs.workspace.ledger",
    "cobra_jobs.workspace.outputs",
    "cobra_jobs.workspace.records",
    "cobra_jobs.workspace.run_results",
    "feature_store.errors",
    "feature_store.settings",
}


@cache
def compute_code_version() -> str:
    """Return a digest of all modules, which is recorded with each model."""
    return _hash_modules(_list_modules())


@cache
def compute_module_digest(module: str) -> str:
    """Hash the code that can change what a module computes.

    Args:
        module: The module's qualified name. It is not imported.

    Returns:
        A digest of the modules in `find_dependencies(module)`.
    """
    return _hash_modules(find_dependencies(module))


def find_dependencies(module: str) -> set[str]:
    """Follow a module's imports through this project's source.

    Args:
        module: The module's qualified name.

    Returns:
        The module and all that it imports transitively, except `ORCHESTRATION_MODULES`.
    """
    dependencies = set()
    pending = {module}
    while pending:
        name = pending.pop()
        dependencies.add(name)
        pending |= _find_imports(name) - dependencies - ORCHESTRATION_MODULES
    return dependencies


@cache
def _list_modules() -> dict[str, Path]:
    """A package's `__init__` is left out: none computes anything."""
    paths = {}
    for package in (cobra_jobs, cobra_model, feature_store):
        directory = Path(package.__path__[0])
        for path in directory.rglob("*.py"):
            if path.stem != "__init__":
                paths[".".join(path.relative_to(directory.parent).with_suffix("").parts)] = path
    return paths


@cache
def _find_imports(module: str) -> set[str]:
    names: set[str] = set()
    for node in ast.walk(ast.parse(_list_modules()[module].read_bytes())):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.add(node.module)
            names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return names & _list_modules().keys()


def _hash_modules(modules: Iterable[str]) -> str:
    digest = hashlib.sha256()
    for module in sorted(modules):
        digest.update(_list_modules()[module].read_bytes())
    return digest.hexdigest()[:16]
