"""Loading a pretrained text encoder from a directory or from a model hub.

`transformers` and `huggingface_hub` are imported on first use. That takes seconds, and a day
with no new item text needs neither.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from cobra_model.errors import ModelError, TransientError

CONFIG_AND_TOKENIZER_FILES = ["*.json", "*.txt", "*.model", "*.codes"]
SAFETENSORS_FILES = "model*.safetensors"
PYTORCH_FILES = "pytorch_model*.bin"
DENSE_DIRECTORY = "2_Dense"  # Where sentence-transformers saves the module after pooling.
DENSE_ACTIVATIONS = {"Identity": nn.Identity, "Tanh": nn.Tanh}
RETRYABLE_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def load_pretrained(text_model: str) -> tuple[Any, Any]:
    """Load a text encoder.

    Args:
        text_model: A directory, or a Hugging Face model name.

    Returns:
        The tokenizer and the fp32 model, on the CPU.

    Raises:
        ModelError: If `text_model` does not exist, is not accessible, or is not a text encoder.
        TransientError: If the model hub is unavailable.
    """
    from transformers import AutoModelForTextEncoding, AutoTokenizer

    directory = text_model if Path(text_model).is_dir() else download_model(text_model)
    try:
        tokenizer = AutoTokenizer.from_pretrained(directory)
        model = AutoModelForTextEncoding.from_pretrained(directory, dtype=torch.float32)
    except (OSError, ValueError) as error:
        raise _create_model_error(text_model, error) from error
    return tokenizer, model


def load_dense_layer(text_model: str) -> nn.Module:
    """Load the layer that a sentence encoder applies after pooling.

    Args:
        text_model: A directory, or a Hugging Face model name.

    Returns:
        The layer with its activation, on the CPU.

    Raises:
        ModelError: If the encoder has no such layer.
        TransientError: If the model hub is unavailable.
    """
    directory = text_model
    if not Path(text_model).is_dir():
        directory = download_model(text_model, f"{DENSE_DIRECTORY}/")
    try:
        config = json.loads(Path(directory, DENSE_DIRECTORY, "config.json").read_bytes())
        weights = load_file(Path(directory, DENSE_DIRECTORY, "model.safetensors"))
        activation = DENSE_ACTIVATIONS[config["activation_function"].rpartition(".")[2]]
    except (OSError, KeyError) as error:
        raise _create_model_error(text_model, error) from error
    linear = nn.Linear(config["in_features"], config["out_features"], config["bias"])
    linear.load_state_dict({name.removeprefix("linear."): value for name, value in weights.items()})
    return nn.Sequential(linear, activation())


def download_model(text_model: str, prefix: str = "") -> str:
    """Download a model's files to the Hugging Face cache, unless they are already there.

    `from_pretrained` is not used for this, because it treats a file whose download failed as a
    file that does not exist. It then reports missing weights, or silently returns a tokenizer
    with no vocabulary.

    Args:
        text_model: A Hugging Face model name.
        prefix: The subdirectory to download, with its final slash. Default: the top level.

    Returns:
        The model's directory in the cache.

    Raises:
        ModelError: If the name is invalid, unknown or not accessible.
        TransientError: After a server error, a rate limit, a timeout or a connection failure.
    """
    from huggingface_hub import errors, is_offline_mode, snapshot_download
    from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

    def download_files(patterns: list[str]) -> str:
        with _apply_default_timeout():
            return snapshot_download(
                text_model,
                allow_patterns=[prefix + pattern for pattern in patterns],
                ignore_patterns=f"{prefix}*/*",
            )

    try:
        directory = download_files([*CONFIG_AND_TOKENIZER_FILES, SAFETENSORS_FILES])
        if not any(Path(directory).glob(prefix + SAFETENSORS_FILES)):
            download_files([PYTORCH_FILES])
    except errors.HFValidationError as error:
        raise _create_model_error(text_model, error) from error
    except (httpx.HTTPError, errors.LocalEntryNotFoundError, errors.XetDownloadError) as error:
        if is_offline_mode() or _is_permanent_http_error(error):
            raise _create_model_error(text_model, error) from error
        raise TransientError(
            f"Cannot download model.text_model {text_model!r}, because the model hub is "
            f"unavailable. Retry later, or set model.text_model to a directory. {error}"
        ) from error
    return directory


@contextmanager
def _apply_default_timeout() -> Iterator[None]:
    """Give the hub's API requests the timeout `HF_HUB_ETAG_TIMEOUT`. By default they have none."""
    from huggingface_hub import constants, get_session
    from huggingface_hub.utils import httpx  # type: ignore[attr-defined]

    def set_timeout(request: httpx.Request) -> None:
        if request.extensions["timeout"]["read"] is None:
            request.extensions["timeout"] = httpx.Timeout(constants.HF_HUB_ETAG_TIMEOUT).as_dict()

    request_hooks = get_session().event_hooks["request"]
    request_hooks.append(set_timeout)
    try:
        yield
    finally:
        request_hooks.remove(set_timeout)


def _is_permanent_http_error(error: BaseException | None) -> bool:
    """Check an exception and its causes for a 4xx response that a retry would get again."""
    while error is not None:
        response = getattr(error, "response", None)
        if response is not None:
            return response.is_client_error and response.status_code not in RETRYABLE_CLIENT_ERRORS
        error = error.__cause__
    return False


def _create_model_error(text_model: str, error: Exception) -> ModelError:
    return ModelError(
        f"Cannot load the text encoder {text_model!r}. Set model.text_model to a Hugging Face "
        f"model name that this machine can download, or to a directory. {error}"
    )
