"""The `cobra` command. Heavy libraries are imported inside the commands that need them."""

import logging
import os
import sys
import warnings

import typer

from cobra_jobs.cli import onboarding, operations, pipeline, reports, serving
from cobra_jobs.cli.failures import classify_error, print_error
from cobra_jobs.errors import EXIT_STATUS_PREFIX

LIBRARY_ENVIRONMENT = {
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",  # its default of 7 takes four minutes
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
}

app = typer.Typer(
    help="From event logs to a retrained, checked and promoted recommender.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _module in (onboarding, pipeline, reports, serving, operations):
    app.add_typer(_module.commands)


def silence_libraries() -> None:
    """Turn off libraries' logs and progress bars. Their failures arrive as exceptions."""
    for name, value in LIBRARY_ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    logging.disable(logging.ERROR)
    if not sys.warnoptions:
        warnings.simplefilter("ignore")


def main() -> None:
    """Run the command line, and turn expected errors into a message and an exit status."""
    silence_libraries()
    is_under_torchrun = "TORCHELASTIC_RUN_ID" in os.environ
    try:
        if is_under_torchrun:
            _run_under_torchrun()
        else:
            app(prog_name="cobra")
    except Exception as error:
        failure = classify_error(error)
        if not failure:
            raise
        print_error(failure.message, getattr(error, "__notes__", []))
        if is_under_torchrun:  # which exits with 1 for every failure
            print(f"{EXIT_STATUS_PREFIX}{failure.exit_status}", file=sys.stderr)
        sys.exit(failure.exit_status)


def _run_under_torchrun() -> None:
    """Rank 0 runs the command, and the other ranks join it only for training."""
    from cobra_jobs.pipeline.worker import run_worker, stop_workers
    from cobra_model.training import distributed

    with distributed.join_process_group():
        if distributed.get_rank() > 0:
            run_worker()
        else:
            app(prog_name="cobra", standalone_mode=False)
            stop_workers()
