"""Answers requests from a bundle. Requests with the same options share one model call."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from cobra_jobs.serving.bundle import ModelBundle, UserHistory
from cobra_jobs.serving.messages import Event, RecommendRequest, SimilarRequest
from cobra_model.errors import RequestError
from feature_store.schemas import ITEM, USER

type Json = dict[str, Any]

PER_USER_FIELDS = {"user_id", "history", "exclude"}


def answer_requests(
    bundle: ModelBundle, requests: Sequence[RecommendRequest]
) -> list[Json | RequestError]:
    """Answer a batch of `/recommend` requests.

    Args:
        bundle: The models and histories.
        requests: The requests.

    Returns:
        For each, the fields of a `RecommendResponse`, or the error that its options caused.
    """
    experiment = bundle.state.experiment
    groups = defaultdict(list)
    for index, request in enumerate(requests):
        arm_name = None
        if experiment and request.user_id:
            arm_name = experiment.assign_arm(request.user_id)
        groups[arm_name, request.model_dump_json(exclude=PER_USER_FIELDS)].append(index)

    responses: dict[int, Json | RequestError] = {}
    for (arm_name, _), indices in groups.items():
        try:
            group_responses = _answer_group(bundle, arm_name, [requests[i] for i in indices])
            responses.update(zip(indices, group_responses, strict=True))
        except RequestError as error:
            responses.update(dict.fromkeys(indices, error))
    return [responses[index] for index in range(len(requests))]


def find_similar_items(bundle: ModelBundle, request: SimilarRequest) -> Json:
    """Answer a `/similar` request with the champion.

    Args:
        bundle: The models.
        request: The request.

    Returns:
        The model version, the date and the items.
    """
    options = request.model_dump(exclude={"item_id"}, exclude_defaults=True)
    neighbours = bundle.champion.similar([request.item_id], **options)
    items = describe_items(bundle, neighbours[ITEM].to_pylist())
    for item, score in zip(items, neighbours["score"].to_pylist(), strict=True):
        item["score"] = score
    return {"model_version": bundle.state.champion.version, "date": bundle.day, "items": items}


def search_items(bundle: ModelBundle, query: str, limit: int) -> list[Json]:
    """Search the catalogue.

    Args:
        bundle: The models.
        query: A substring of an item's id or text, in any letter case.
        limit: The maximum number of items.

    Returns:
        The id and title of the most popular matches.
    """
    snapshot = bundle.champion.snapshot
    text_columns = snapshot.metadata.columns.select(snapshot.metadata.text_columns)
    column_matches = [
        pc.match_substring(column, query, ignore_case=True)
        for column in (snapshot.id_map.ids, *text_columns)
    ]
    matches = pc.fill_null(reduce(pc.or_kleene, column_matches), False)
    is_match = matches.to_numpy(zero_copy_only=False)
    by_popularity = snapshot.popularity_order.items
    item_indices = by_popularity[is_match[by_popularity]][:limit]
    return describe_items(bundle, snapshot.id_map.ids.take(item_indices).to_pylist())


def describe_items(bundle: ModelBundle, item_ids: Sequence[str]) -> list[Json]:
    """Add titles to item ids.

    Args:
        bundle: The models.
        item_ids: Ids that the catalogue has.

    Returns:
        An object with `item_id` and `title` for each.
    """
    titles = bundle.champion.get_titles(item_ids)
    pairs = zip(item_ids, titles, strict=True)
    return [{"item_id": item_id, "title": title} for item_id, title in pairs]


def _answer_group(
    bundle: ModelBundle, arm_name: str | None, requests: list[RecommendRequest]
) -> list[Json]:
    experiment = bundle.state.experiment
    arm = experiment.arms[arm_name] if experiment and arm_name else bundle.state.champion
    recommender = bundle.recommenders[arm.version]
    histories = [_build_history(bundle, request) for request in requests]
    item_ids, times, types = zip(*histories, strict=True)
    is_typed = bool(recommender.model.event_types.names)
    table = recommender.as_table(item_ids, times, types if is_typed else None)
    if any(request.exclude for request in requests):
        excluded = pa.array([request.exclude for request in requests], pa.list_(pa.string()))
        table = table.append_column("exclude", excluded)
    options = arm.model_dump(exclude={"version"}, exclude_none=True)
    options |= requests[0].model_dump(exclude=PER_USER_FIELDS, exclude_defaults=True)
    recommendations = recommender.recommend(table, **options)

    responses: list[Json] = []
    for history in histories:
        unknown_ids = recommender.unknown(history.item_ids)
        responses.append(
            {
                "model_version": arm.version,
                "date": bundle.day,
                "items": [],
                "trending": len(unknown_ids) == len(history.item_ids),
                "unknown_items": list(dict.fromkeys(unknown_ids)),
                "baseline": recommender.baseline,
                "arm": arm_name,
            }
        )
    for item in recommendations.drop_columns("rank").to_pylist():
        request_index = int(item.pop(USER))
        responses[request_index]["items"].append(item)
    return responses


def _build_history(bundle: ModelBundle, request: RecommendRequest) -> UserHistory:
    """The stored history, then the request's events. One with no time has only just happened."""
    item_ids, times, types = bundle.get_history(request.user_id)
    for entry in request.history:
        item_ids.append(entry.item_id if isinstance(entry, Event) else entry)
        types.append(entry.type if isinstance(entry, Event) else None)
        if isinstance(entry, Event) and entry.time:
            times.append(_convert_to_local_seconds(entry.time, bundle.config.time_zone))
        else:
            times.append(max([bundle.champion.snapshot.now - 1, *times[-1:]]))
    order = sorted(range(len(times)), key=times.__getitem__)
    return UserHistory(
        item_ids=[item_ids[index] for index in order],
        times=sorted(times),
        types=[types[index] for index in order],
    )


def _convert_to_local_seconds(time: dt.datetime, time_zone: str) -> int:
    local_time = time.astimezone(ZoneInfo(time_zone)) if time.tzinfo else time
    return int(local_time.replace(tzinfo=dt.UTC).timestamp())
