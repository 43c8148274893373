"""The data sets, the result cache and the peers' environment that the parts share."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from cobra_jobs.config import Config, load_config
from cobra_jobs.pipeline.context import RunContext
from cobra_jobs.pipeline.plan import Plan
from cobra_jobs.pipeline.runner import run_until
from simulation import SimulatedLog

SIMULATION_SCRIPT = Path(__file__).with_name("simulation.py")
PEERS_DIRECTORY = Path(__file__).with_name("peers")
PEER_PYTHON_VERSIONS = ">=3.11,<3.14"  # RecTools does not support Python 3.14.

LOG_SIZES = {
    "small": SimulatedLog(user_count=30_000, item_count=12_000, event_count=360_000),
    "tenth": SimulatedLog(user_count=500_000, item_count=200_000, event_count=6_000_000),
    "skewed": SimulatedLog(
        user_count=500_000, item_count=200_000, event_count=6_000_000, is_skewed=True
    ),
    "full": SimulatedLog(user_count=5_000_000, item_count=2_000_000, event_count=60_000_000),
}
SIMULATION_OVERRIDES = [
    "model.ids.levels=2",  # The full size's default, so that all sizes do the same work.
    "model.network.window=16",
    "model.training.steps=2000",
    "split.test_users=4000",
    "recommend.share=0.01",
]


@dataclass(frozen=True)
class BenchmarkContext:
    """The command line's arguments, and the data derived from them.

    Attributes:
        directory: Holds the simulated logs, cached results and the peers' environment.
        real_config_path: The config of a leave-one-out data set.
        size: The key in `LOG_SIZES` of the largest simulated log.
    """

    directory: Path
    real_config_path: Path
    size: str

    def prepare_simulated_log(self, size: str) -> Path:
        """Write a simulated log, unless it exists.

        Args:
            size: A key of `LOG_SIZES`.

        Returns:
            The path of its config.
        """
        config_path = self.directory / size / "cobra.yaml"
        if not config_path.exists():
            # In a subprocess, so that this Spark session's memory is released afterwards.
            parameters = json.dumps(LOG_SIZES[size]._asdict())
            command = [sys.executable, SIMULATION_SCRIPT, config_path.parent, parameters]
            subprocess.run(command, check=True)
        return config_path

    def run_on_simulated_log(self, last_stage: str) -> RunContext:
        """Run the pipeline on the largest simulated log.

        Args:
            last_stage: The stage after which to stop.

        Returns:
            The run, with its results.
        """
        config = load_config(self.prepare_simulated_log(self.size), SIMULATION_OVERRIDES)
        return _run_pipeline(config, last_stage)

    def run_on_real_log(self, last_stage: str) -> RunContext:
        """Run the pipeline on the real data set.

        Args:
            last_stage: The stage after which to stop.

        Returns:
            The run, with its results.
        """
        return _run_pipeline(load_config(self.real_config_path), last_stage)

    def get_or_measure(self, name: str, measure: Callable[[], Any]) -> Any:
        """Return a cached result, and measure it first if there is none.

        Args:
            name: The cache file's path within `directory`, without its extension.
            measure: Returns a JSON value.

        Returns:
            The result.
        """
        path = self.directory / f"{name}.json"
        if not path.exists():
            path.write_text(json.dumps(measure()))
        return json.loads(path.read_bytes())

    def run_peer(self, script: str, *arguments: object, thread_count: int | None = None) -> Any:
        """Run a script in the peers' environment.

        Args:
            script: A file name in `peers/`.
            *arguments: The script's arguments.
            thread_count: If given, the script's `OMP_NUM_THREADS`.

        Returns:
            The JSON value that the script prints.
        """
        environment = dict(os.environ)
        if thread_count is not None:
            environment["OMP_NUM_THREADS"] = str(thread_count)
        command = [self._peer_python, PEERS_DIRECTORY / script, *map(str, arguments)]
        return json.loads(subprocess.check_output(command, env=environment))

    @cached_property
    def _peer_python(self) -> Path:
        """The interpreter of the peers' environment, which is created on first use."""
        environment_directory = self.directory / "peers"
        python = environment_directory / "bin" / "python"
        uv = [sys.executable, "-m", "uv", "--quiet"]
        if not python.exists():
            options = ["--no-project", "--python", PEER_PYTHON_VERSIONS]
            subprocess.run([*uv, "venv", *options, environment_directory], check=True)
        requirements = PEERS_DIRECTORY / "requirements.txt"
        subprocess.run([*uv, "pip", "install", "--python", python, "-r", requirements], check=True)
        return python


def _run_pipeline(config: Config, last_stage: str) -> RunContext:
    run = RunContext(Plan.from_sources(config))
    run_until(run, last_stage)
    return run
