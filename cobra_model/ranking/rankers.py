"""The three kinds of ranker: COBRA alone, COBRA with its reranker, and a baseline."""

from dataclasses import replace

from cobra_model.data.ragged import IntArray
from cobra_model.ranking import reranking
from cobra_model.ranking.options import RequestOptions
from cobra_model.ranking.pipeline import RankingPipeline
from cobra_model.ranking.postprocessing import Postprocessor, SemanticIdCap
from cobra_model.retrieval import cascade
from cobra_model.retrieval.baselines import BaselineGenerator
from cobra_model.retrieval.retriever import CascadeRetriever
from cobra_model.retrieval.snapshot import Snapshot

DEFAULT_REQUEST = RequestOptions()


def build_retrieval_ranker(
    retriever: CascadeRetriever, exclude_seen: bool, request: RequestOptions = DEFAULT_REQUEST
) -> RankingPipeline:
    """Create COBRA's own ranker.

    Args:
        retriever: The search over the allowed items.
        exclude_seen: Whether a history's own items are excluded.
        request: Provides `tau`, `psi` and `per_id`.

    Returns:
        The ranker.
    """
    overrides = request.model_dump(include={"tau", "psi"}, exclude_none=True)
    fusion = replace(retriever.model.fusion, **overrides)
    generator = cascade.CascadeGenerator(retriever, fusion, exclude_seen)
    postprocessor = _build_postprocessor(
        retriever.snapshot, retriever.trending_items, exclude_seen, request
    )
    ranker = RankingPipeline(generator, postprocessor, cascade.BATCH_SIZE)
    if retriever.fast_search_depth is None:
        return ranker
    return replace(ranker, prefix_length=retriever.fast_search_depth, continuation=ranker)


def build_model_ranker(
    retriever: CascadeRetriever, exclude_seen: bool, request: RequestOptions = DEFAULT_REQUEST
) -> RankingPipeline:
    """Create a model's whole ranker.

    Args:
        retriever: The search over the allowed items.
        exclude_seen: Whether a history's own items are excluded.
        request: Provides `tau`, `psi` and `per_id`.

    Returns:
        The ranker, which is COBRA's own if the model has no reranker.
    """
    model = retriever.model
    retrieval_ranker = build_retrieval_ranker(retriever, exclude_seen, request)
    if model.reranker is None:
        return retrieval_ranker
    generator = reranking.RerankingGenerator(
        retriever=retriever,
        network=model.reranker,
        exclude_seen=exclude_seen,
        tau=model.default_tau if request.tau is None else request.tau,
        psi_ratio=(request.psi or model.fusion.psi) / model.fusion.psi,
    )
    return RankingPipeline(
        generator=generator,
        postprocessor=retrieval_ranker.postprocessor,
        batch_size=reranking.BATCH_SIZE,
        prefix_length=reranking.RERANKED_LENGTH,
        continuation=retrieval_ranker,
    )


def build_baseline_ranker(
    generator: BaselineGenerator,
    snapshot: Snapshot,
    exclude_seen: bool,
    request: RequestOptions = DEFAULT_REQUEST,
) -> RankingPipeline:
    """Create a baseline's ranker.

    Args:
        generator: The baseline over the allowed items.
        snapshot: The snapshot that it reads.
        exclude_seen: Whether a history's own items are excluded.
        request: Provides `per_id`. A baseline has no BeamFusion.

    Returns:
        The ranker.
    """
    postprocessor = _build_postprocessor(snapshot, generator.trending_items, exclude_seen, request)
    return RankingPipeline(generator, postprocessor, reranking.BATCH_SIZE)


def _build_postprocessor(
    snapshot: Snapshot, trending_items: IntArray, exclude_seen: bool, request: RequestOptions
) -> Postprocessor:
    cap = None
    if request.per_id is not None:
        cap = SemanticIdCap(snapshot.item_shards, request.per_id)
    return Postprocessor(snapshot.popularity_order, trending_items, exclude_seen, cap)
