"""Proxies, which lend their counts to items that have no events.

Zero counts would put a new item below everything that has ever sold, whatever the user likes. It
takes the affinities of the item most similar to it, and the popularity of the least popular of
several, so it ranks among its own kind.
"""

from typing import NamedTuple

import faiss
import numpy as np

from cobra_model.data.ragged import BoolArray, FloatArray, IntArray

SIMILAR_ITEM_COUNT = 5


class ProxyItems(NamedTuple):
    """[N] item indices. An item that needs no proxy, or has none, is its own.

    Attributes:
        affinity: Lends its factors and its neighbours.
        popularity: Lends its counts and its trend.
    """

    affinity: IntArray
    popularity: IntArray


def find_proxy_items(
    vectors: FloatArray, item_shards: IntArray, popularity: FloatArray, available: BoolArray
) -> ProxyItems:
    """Choose each item's proxies among the items of its semantic ID.

    Args:
        vectors: [N, D] unit vectors.
        item_shards: [N] the index of each item's semantic ID.
        popularity: [N] decayed event counts.
        available: [N] mask of the items that may be recommended. Only they need a proxy.

    Returns:
        The proxies.
    """
    proxies = ProxyItems(np.arange(len(vectors)), np.arange(len(vectors)))
    by_shard = np.argsort(item_shards, kind="stable")
    for items in np.split(by_shard, np.bincount(item_shards).cumsum()[:-1]):
        has_events = popularity[items] > 0
        active_items = items[has_events]
        new_items = items[~has_events & available[items]]
        if len(active_items) == 0 or len(new_items) == 0:
            continue
        count = min(SIMILAR_ITEM_COUNT, len(active_items))
        _, rows = faiss.knn(
            vectors[new_items], vectors[active_items], count, faiss.METRIC_INNER_PRODUCT
        )
        similar_items = active_items[rows]
        least_popular = popularity[similar_items].argmin(axis=1)
        proxies.affinity[new_items] = similar_items[:, 0]
        proxies.popularity[new_items] = similar_items[np.arange(len(new_items)), least_popular]
    return proxies
