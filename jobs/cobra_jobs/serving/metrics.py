"""The server's Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram


class ServerMetrics:
    """The metrics of one server, in a registry of their own."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.request_seconds = Histogram(
            "cobra_request_seconds", "Response time", ["route", "status"], registry=self.registry
        )
        self.batch_size = Histogram(
            "cobra_batch_size",
            "Requests in a batch",
            buckets=(1, 2, 4, 8, 16, 32, 64),
            registry=self.registry,
        )
        self.trending_responses = Counter(
            "cobra_trending", "Responses for users with no history", registry=self.registry
        )
        self.model_version = Gauge(
            "cobra_model_version", "The version of the served champion", registry=self.registry
        )
        self.is_stale = Gauge(
            "cobra_behind", "1 if a newer state cannot be loaded", registry=self.registry
        )
