"""Notification of task failures that will not be retried."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from airflow.sdk import Context

from cobra_jobs.config import Config

type FailureCallback = Callable[[Context], object]

REQUEST_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class WebhookCallback:
    """Failure callback that posts `{"text": ...}`, which Slack, Teams and Mattermost accept.

    Args:
        config: Supplies `alerts.webhook` and the secrets to redact.
    """

    config: Config = field(repr=False)  # Airflow logs and stores a callback's repr.

    def __call__(self, context: Context) -> None:
        """Post the failed task's name and exception, unless `alerts.webhook` is unset.

        Args:
            context: The failed task's context.

        Raises:
            ConnectionError: The request failed.
        """
        url = self.config.alerts.webhook
        if not url:
            return
        task_instance = context["ti"]
        task_name = f"{task_instance.dag_id}.{task_instance.task_id}"
        text = f"{task_name} failed in {task_instance.run_id}: {context.get('exception')}"
        text = self.config.redact_secrets(text)
        # Unescaped, `<!channel>` in a file name would be a chat mention.
        _post_json(url, {"text": escape(text, quote=False)})


def _post_json(url: str, payload: dict[str, str]) -> None:
    body = json.dumps(payload).encode()
    try:
        request = Request(url, body, {"Content-Type": "application/json"})
        urlopen(request, timeout=REQUEST_TIMEOUT_SECONDS).close()
        return
    except HTTPError as error:
        reason = f"HTTP status {error.code}"
    except (OSError, HTTPException, ValueError) as error:
        reason = type(error).__name__
    # urllib's messages quote parts of the URL, which is a credential. Raising outside the
    # handlers keeps them out of the exception chain.
    raise ConnectionError(f"The request to alerts.webhook failed: {reason}.")
