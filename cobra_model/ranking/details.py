"""The columns that the option `details` adds."""

import pyarrow as pa

from cobra_model.data.pair_values import NO_ITEM
from cobra_model.ranking.ranking import Ranking
from cobra_model.retrieval.candidates import Source
from cobra_model.retrieval.snapshot import Snapshot

SOURCE_NAMES = pa.array([source.name.lower() for source in Source])


def append_details(recommendations: pa.Table, ranking: Ranking, snapshot: Snapshot) -> pa.Table:
    """Describe each recommended item.

    Args:
        recommendations: The result of `ranking.to_table`.
        ranking: The lists.
        snapshot: The items.

    Returns:
        The table with `title`, `semantic_id` and `source`. An item from the cascade also has
        `id_score` and `item_score`, whose product is its score.
    """
    is_item = ranking.items != NO_ITEM
    items = ranking.items[is_item]
    sources = ranking.sources[is_item]
    id_scores = ranking.id_scores[is_item]
    item_scores = ranking.scores[is_item] / id_scores.clip(1e-30)
    has_no_factors = sources != Source.CASCADE
    semantic_ids = snapshot.semantic_ids[items].tolist()
    details = {
        "title": pa.array(snapshot.metadata.get_titles(items), pa.string()),
        "semantic_id": pa.array(semantic_ids, pa.list_(pa.int32())),
        "source": SOURCE_NAMES.take(sources),
        "id_score": pa.array(id_scores, mask=has_no_factors),
        "item_score": pa.array(item_scores, mask=has_no_factors),
    }
    for name, column in details.items():
        recommendations = recommendations.append_column(name, column)
    return recommendations
