"""The order of items by popularity, which defines trending items and breaks ties."""

import numpy as np

from cobra_model.data.ragged import BoolArray, FloatArray, IntArray


class PopularityOrder:
    """Items by descending popularity, and then by their index in the shuffled catalogue.

    Attributes:
        items: [N] item indices in that order.
        ranks: [N] each item's position in `items`.
    """

    def __init__(self, popularity: FloatArray) -> None:
        """Sort the items.

        Args:
            popularity: [N] decayed event counts.
        """
        self.items = np.argsort(-popularity, kind="stable")
        self.ranks = np.argsort(self.items)

    def get_trending_items(self, allowed: BoolArray) -> IntArray:
        """List the allowed items.

        Args:
            allowed: [N] item mask.

        Returns:
            Their indices, most popular first.
        """
        return self.items[allowed[self.items]]
