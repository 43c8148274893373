"""Parsing of the `cobra` command's output."""

import re
from collections.abc import Callable, Iterable, Iterator

from cobra_jobs.errors import (
    ERROR_PREFIX,
    EXIT_BAD_INPUT,
    EXIT_STATUS_PREFIX,
    MLFLOW_LINK_PREFIX,
    SAMPLE_PREFIX,
)

# `torchrun --tee` starts each line with the process's role and rank, such as `[default0]:`.
TORCHRUN_LINE_PREFIX = re.compile(r"^\[\w+\]:")
# A line of torchrun's failure summary, which is all that `--redirects` leaves of the status.
TORCHRUN_BAD_INPUT_LINE = re.compile(rf"\s+exitcode\s*: {EXIT_BAD_INPUT} \(pid")


class OutputParser:
    """Redacts the output of one command, and collects its error and its MLflow link.

    Args:
        redact_secrets: Returns its argument with every secret replaced.

    Attributes:
        error_message: The reported error without its sample rows, or an empty string. If several
            processes report errors, the one about bad input takes precedence.
        mlflow_url: The URL of the MLflow run, or an empty string.
        reported_bad_input: Whether a process under `torchrun` reported `EXIT_BAD_INPUT`.
    """

    def __init__(self, redact_secrets: Callable[[str], str]) -> None:
        self.error_message = ""
        self.mlflow_url = ""
        self.reported_bad_input = False
        self._redact_secrets = redact_secrets
        self._expects_continuation = False
        self._has_seen_samples = False

    def parse_lines(self, lines: Iterable[str]) -> Iterator[str]:
        """Parse `lines` as they are consumed.

        Args:
            lines: The command's standard output and standard error, merged.

        Yields:
            Each line, redacted and without trailing whitespace, for the task log.
        """
        for line in lines:
            # The line is parsed unredacted, because a short secret may match part of a prefix.
            self._parse_line(TORCHRUN_LINE_PREFIX.sub("", line).rstrip())
            yield self._redact_secrets(line).rstrip()

    def _parse_line(self, line: str) -> None:
        if line.lstrip().startswith(SAMPLE_PREFIX):
            # Processes interleave their output, so any later indented line may be a user's row.
            self._has_seen_samples = True
        is_indented = line.startswith((" ", "\t"))
        if is_indented and self._expects_continuation and not self._has_seen_samples:
            self.error_message += f"\n{self._redact_secrets(line)}"
            return

        self._expects_continuation = False
        if line.startswith(ERROR_PREFIX) and not self.reported_bad_input:
            self.error_message = self._redact_secrets(line.removeprefix(ERROR_PREFIX))
            self._expects_continuation = True
        elif line.startswith(MLFLOW_LINK_PREFIX):
            self.mlflow_url = self._redact_secrets(line.removeprefix(MLFLOW_LINK_PREFIX))
        elif line == f"{EXIT_STATUS_PREFIX}{EXIT_BAD_INPUT}" or TORCHRUN_BAD_INPUT_LINE.match(line):
            self.reported_bad_input = True
