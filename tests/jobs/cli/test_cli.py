import subprocess
import sys

import pytest

from cobra_jobs.cli.failures import classify_error
from cobra_jobs.errors import EXIT_BAD_INPUT, EXIT_FAILURE
from cobra_model.errors import ModelError, TransientError
from feature_store.errors import DataError, SetupError
from support.commands import build_command


def test_an_error_is_a_message_without_a_traceback(config_path):
    command = build_command("run", config_path, "--set", "items.path=gone.csv")
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stdout) == (EXIT_BAD_INPUT, "")
    assert process.stderr.startswith("Error: items.path: there is no data file")


@pytest.mark.parametrize(
    ("error", "exit_status"),
    [
        (DataError("bad rows"), EXIT_BAD_INPUT),
        (ModelError("a wrong encoder name"), EXIT_BAD_INPUT),
        (TransientError("503 from the hub"), EXIT_FAILURE),
        (SetupError("the storage timed out"), EXIT_FAILURE),
        (DataError("Cannot read: No space left on device"), EXIT_FAILURE),
    ],
    ids=str,
)
def test_only_failures_that_can_pass_are_retryable(error, exit_status):
    assert classify_error(error).exit_status == exit_status


def test_the_command_line_imports_no_heavy_library():
    code = "import sys, cobra_jobs.cli; print({'torch', 'pyspark', 'mlflow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have another OpenMP")
def test_idle_openmp_threads_spin_only_briefly():
    command = [sys.executable, "-c", "import cobra_jobs, torch"]
    environment = {"OMP_DISPLAY_ENV": "verbose"}
    output = subprocess.check_output(command, env=environment, stderr=subprocess.STDOUT)
    assert b"GOMP_SPINCOUNT = '3000'" in output
