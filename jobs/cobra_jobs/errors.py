"""How the command reports an outcome to a person or a scheduler."""

EXIT_FAILURE = 1  # the machine or a service failed, so a retry may succeed
EXIT_BAD_INPUT = 65  # the data or the config is invalid, so a retry cannot succeed
EXIT_NOT_READY = 75
EXIT_SKIPPED = 99

# Prefixes of the output lines that the DAG's operators parse.
ERROR_PREFIX = "Error: "
SAMPLE_PREFIX = "Sample rows:"
EXIT_STATUS_PREFIX = "Exit status: "
MLFLOW_LINK_PREFIX = "MLflow run: "

DISTRIBUTION_NAME = "cobra-recommender"


class JobError(Exception):
    """An invalid config or command. The message names the cause and the remedy."""


def format_install_hint(extras: str) -> str:
    """Format the pip command that adds extras to the installed wheel or checkout.

    Args:
        extras: The names of the extras, separated by commas.

    Returns:
        A sentence for an error message.
    """
    return f"Add it with: pip install '{DISTRIBUTION_NAME}[{extras}]'"
