"""Editing a test's config, and writing stand-ins for the programs that tasks run."""

import sys

import yaml


def update_config(config_path, **sections):
    """Set top-level keys of a config. A mapping is merged into the existing section."""
    config = yaml.safe_load(config_path.read_text())
    for name, value in sections.items():
        if isinstance(value, dict):
            value = config.get(name, {}) | value
        config[name] = value
    config_path.write_text(yaml.safe_dump(config))


def write_executable(path, python_source):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!{sys.executable}\n{python_source}")
    path.chmod(0o700)
    return path
