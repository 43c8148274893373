"""The exceptions of this package."""

NON_FINITE_OUTPUT = "The model produced a score or a vector that is NaN or infinite. Retrain it."


class ModelError(Exception):
    """Training or retrieval failed, and a retry with the same inputs would fail again."""


class RequestError(ModelError):
    """The caller's arguments are invalid. The model itself is usable."""


class TransientError(Exception):
    """An external service is unavailable, and a retry with the same inputs may succeed."""
