"""The HTTP server's routes."""

import json
from functools import partial
from http import HTTPStatus
from importlib.resources import files
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic_core import to_json
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from cobra_jobs.config import Config
from cobra_jobs.serving import messages, responses
from cobra_jobs.serving.middleware import AuthMiddleware, LatencyMiddleware
from cobra_jobs.serving.service import RecommendationService, UnavailableError
from cobra_model.errors import RequestError
from feature_store.ids import normalize_id
from feature_store.schemas import USER

PAGE_SIZE = 20  # of the results of `/items`, `/users` and `/history`
MAX_VALIDATION_ERRORS = 10

QueryText = Annotated[str, Query(max_length=messages.MAX_TEXT_LENGTH)]


def create_app(config: Config, token: str | None = None) -> FastAPI:
    """Create the ASGI app.

    Args:
        config: The project's config.
        token: The bearer token that clients must send, or `None` to allow only loopback hosts.

    Returns:
        The app. It loads the champion when it starts.
    """
    service = RecommendationService(config)
    app = FastAPI(
        title=f"COBRA: {config.name}",
        lifespan=lambda _: service.run_background_tasks(),
        redoc_url=None,
        # This only adds a token field to the docs. `AuthMiddleware` checks it, before the body.
        dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],
    )
    # The last one added is the outermost.
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=messages.MAX_BODY_BYTES)
    app.add_middleware(AuthMiddleware, token=token)
    app.add_middleware(LatencyMiddleware, histogram=service.metrics.request_seconds)
    app.add_exception_handler(RequestValidationError, _handle_validation_error)
    app.add_exception_handler(RequestError, _handle_request_error)
    app.add_exception_handler(UnavailableError, _handle_unavailable_error)

    @app.post("/recommend", response_model=messages.RecommendResponse)
    async def recommend_items(request: messages.RecommendRequest) -> Response:
        """Return the best items for a stored user, a history, or both."""
        response = await service.recommend_items(request)
        return Response(to_json(response), media_type="application/json")

    @app.post(
        "/similar", response_model=messages.RecommendResponse, response_model_exclude_unset=True
    )
    async def find_similar_items(request: messages.SimilarRequest) -> dict[str, Any]:
        """Return the items nearest to one."""
        return await service.run_query(partial(responses.find_similar_items, request=request))

    @app.get("/items")
    async def search_items(q: QueryText = "") -> list[dict[str, Any]]:
        """Return the most popular items whose id or text contains `q`."""
        return await service.run_query(partial(responses.search_items, query=q, limit=PAGE_SIZE))

    @app.get("/users")
    async def list_users() -> list[str]:
        """Return a few user ids to try."""
        return service.get_bundle().histories[USER][:PAGE_SIZE].to_pylist()

    @app.get("/history")
    async def get_history(user_id: QueryText) -> list[dict[str, Any]]:
        """Return a user's latest stored items, newest first."""
        bundle = service.get_bundle()
        latest_ids = bundle.get_history(normalize_id(user_id)).item_ids[-PAGE_SIZE:]
        return responses.describe_items(bundle, latest_ids[::-1])

    @app.get("/health")
    async def get_health() -> dict[str, Any]:
        """Report that the process is alive."""
        return {"alive": True}

    @app.get("/ready")
    async def get_readiness() -> dict[str, Any]:
        """Return 503 until a champion is loaded. `behind` is true while a newer one cannot be."""
        bundle = service.get_bundle()
        return {
            "model_version": bundle.state.champion.version,
            "date": bundle.day,
            "tau": bundle.champion.model.default_tau,
            "behind": service.is_stale,
        }

    @app.get("/metrics")
    async def get_metrics() -> Response:
        """Return Prometheus metrics."""
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def get_page() -> HTMLResponse:
        return HTMLResponse(files(__package__).joinpath("page.html").read_text("utf-8"))

    return app


def _handle_validation_error(_: Request, error: Any) -> Response:
    """The input is not echoed: it may be large, or not valid JSON."""
    details = [
        {key: detail[key] for key in ("loc", "msg", "type")}
        for detail in error.errors()[:MAX_VALIDATION_ERRORS]
    ]
    if isinstance(error.body, bytes):  # as from `curl --data`
        details[0]["msg"] = "Send JSON, with the header `Content-Type: application/json`."
    body = json.dumps({"detail": details})
    return Response(body, HTTPStatus.UNPROCESSABLE_CONTENT, media_type="application/json")


def _handle_request_error(_: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, HTTPStatus.UNPROCESSABLE_CONTENT)


def _handle_unavailable_error(_: Request, error: Exception) -> Response:
    headers = {"Retry-After": "1"}
    return JSONResponse({"detail": str(error)}, HTTPStatus.SERVICE_UNAVAILABLE, headers)
