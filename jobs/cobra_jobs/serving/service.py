"""The work behind the routes: batching requests, reloading the champion, logging exposures."""

import asyncio
import datetime as dt
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager

from cobra_jobs.config import Config
from cobra_jobs.registry.experiments import Exposure, log_exposures
from cobra_jobs.serving.bundle import ModelBundle, ServingState, get_table_versions
from cobra_jobs.serving.messages import RecommendRequest
from cobra_jobs.serving.metrics import ServerMetrics
from cobra_jobs.serving.responses import Json, answer_requests
from cobra_jobs.workspace.layout import Workspace
from cobra_model.runtime import limit_to_one_thread

MAX_BATCH_SIZE = 64
MAX_PENDING_REQUESTS = 512
MAX_BUFFERED_EXPOSURES = 1_000_000  # held while the workspace cannot be written
POLL_INTERVAL = 2  # seconds


class UnavailableError(Exception):
    """The request is valid, but cannot be answered now."""


class RecommendationService:
    """Answers requests on one model thread, and follows the workspace.

    Args:
        config: The project's config.
    """

    def __init__(self, config: Config) -> None:
        self.metrics = ServerMetrics()
        self.metrics.is_stale.set_function(lambda: self.is_stale)
        self._config = config
        self._workspace = Workspace(config.workspace)
        self._bundle: ModelBundle | None = None
        self._load_error: str | None = None
        self._loaded_table_versions: list[int | None] = []
        self._queue: asyncio.Queue[tuple[RecommendRequest, asyncio.Future[Json]]] = asyncio.Queue()
        self._pending_count = 0
        self._exposures: dict[Exposure, dt.datetime] = {}
        self._model_thread = ThreadPoolExecutor(1, initializer=limit_to_one_thread)

    @property
    def is_stale(self) -> bool:
        """Whether the workspace's current state could not be loaded."""
        return self._load_error is not None

    @asynccontextmanager
    async def run_background_tasks(self) -> AsyncIterator[None]:
        """Load the champion, then process batches and poll for the duration of the block."""
        await asyncio.to_thread(self._reload_bundle)
        tasks = [
            asyncio.create_task(self._process_batches()),
            asyncio.create_task(self._poll_workspace()),
        ]
        yield
        for task in tasks:
            task.cancel()
        await self._flush_exposures()

    def get_bundle(self) -> ModelBundle:
        """Return what is loaded, or raise `UnavailableError` if nothing is."""
        if not self._bundle:
            raise UnavailableError(self._load_error)
        return self._bundle

    async def recommend_items(self, request: RecommendRequest) -> Json:
        """Queue a request for the next batch.

        Args:
            request: The request.

        Returns:
            The fields of its response.
        """
        with self._admit_request():
            response = asyncio.get_running_loop().create_future()
            self._queue.put_nowait((request, response))
            return await response

    async def run_query[T](self, query: Callable[[ModelBundle], T]) -> T:
        """Run a function on the model thread.

        Args:
            query: A function of the loaded bundle.

        Returns:
            Its result.
        """
        with self._admit_request():
            return await asyncio.wrap_future(self._model_thread.submit(query, self.get_bundle()))

    @contextmanager
    def _admit_request(self) -> Iterator[None]:
        self.get_bundle()
        if self._pending_count >= MAX_PENDING_REQUESTS:
            raise UnavailableError(f"{MAX_PENDING_REQUESTS} requests are already waiting.")
        self._pending_count += 1
        try:
            yield
        finally:
            self._pending_count -= 1

    async def _process_batches(self) -> None:
        """A batch is whatever arrived during the previous one, so no request waits for others."""
        while True:
            batch = [await self._queue.get()]
            while len(batch) < MAX_BATCH_SIZE and not self._queue.empty():
                batch.append(self._queue.get_nowait())
            self.metrics.batch_size.observe(len(batch))
            bundle = self.get_bundle()
            responses = await self._answer_batch(bundle, [request for request, _ in batch])
            for (request, future), response in zip(batch, responses, strict=True):
                if future.cancelled():
                    continue
                if isinstance(response, Exception):
                    future.set_exception(response)
                else:
                    self._record_response(bundle, request, response)
                    future.set_result(response)

    async def _answer_batch(
        self, bundle: ModelBundle, requests: list[RecommendRequest]
    ) -> Sequence[Json | Exception]:
        future = self._model_thread.submit(answer_requests, bundle, requests)
        try:
            return await asyncio.wrap_future(future)
        except Exception as error:
            return [error] * len(requests)

    def _record_response(
        self, bundle: ModelBundle, request: RecommendRequest, response: Json
    ) -> None:
        if response["trending"]:
            self.metrics.trending_responses.inc()
        experiment = bundle.state.experiment
        if experiment and request.user_id and len(self._exposures) < MAX_BUFFERED_EXPOSURES:
            exposure = Exposure(experiment.name, request.user_id, response["arm"])
            self._exposures.setdefault(exposure, dt.datetime.now(dt.UTC))

    async def _poll_workspace(self) -> None:
        while True:
            await asyncio.sleep(POLL_INTERVAL)
            await asyncio.to_thread(self._reload_bundle)
            await self._flush_exposures()

    def _reload_bundle(self) -> None:
        """On any error, the loaded bundle stays in service."""
        try:
            table_versions = get_table_versions(self._workspace)
            if table_versions == self._loaded_table_versions and not self.is_stale:
                return
            state = ServingState.from_workspace(self._workspace)
            if not self._bundle or state != self._bundle.state:
                bundle = ModelBundle(self._config, state)
                bundle.warm_up_models()
                self._bundle = bundle
                version = state.champion.version
                self.metrics.model_version.set(version)
                _log_message(f"Serving version {version}, with logs up to {bundle.day}.")
            self._loaded_table_versions = table_versions
            self._load_error = None
        except Exception as error:
            if self._load_error != str(error):
                _log_message(f"Cannot load the champion: {error}")
            self._load_error = str(error)

    async def _flush_exposures(self) -> None:
        exposures = self._exposures
        if not exposures:
            return
        self._exposures = {}
        try:
            await asyncio.to_thread(log_exposures, self._workspace, exposures)
        except Exception as error:
            self._exposures |= exposures
            _log_message(f"Cannot log exposures yet: {error}")


def _log_message(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
