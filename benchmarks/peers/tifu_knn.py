"""Writes the lists of Cornac's TIFU-KNN, for `daily_logs.py --lists`.

    python tifu_knn.py EVENTS.parquet FIRST_DAY DAY_COUNT LISTS.parquet

EVENTS has the columns `user_id`, `item_id` and `timestamp`. It needs cornac, pandas and pyarrow.
The model has Cornac's default settings, and is fitted again for each day.
"""

import sys

import numpy as np
import pandas as pd
from cornac.data import BasketDataset
from cornac.models import TIFUKNN

WINDOW = pd.Timedelta(days=60)
K = 50


def build_day_lists(events: pd.DataFrame, day: pd.Timestamp) -> list[tuple[object, ...]]:
    """Recommend for the users who are active on a day, and in the window before it.

    Args:
        events: Distinct rows of `user_id`, `date` and `item_id`, in order of date.
        day: The test day.

    Returns:
        Rows of a date, a user, a rank and an item. Ties go to the more popular item.
    """
    window = events[(events["date"] >= day - WINDOW) & (events["date"] < day)]
    users = set(events.loc[events["date"] == day, "user_id"]) & set(window["user_id"])
    if not users:
        return []
    basket_ids = window.groupby(["date", "user_id"]).ngroup()
    rows = list(zip(window["user_id"], basket_ids, window["item_id"], strict=True))
    dataset = BasketDataset.from_ubi(rows)
    model = TIFUKNN().fit(dataset)
    item_ids = np.array(list(dataset.iid_map))
    popularity = window["item_id"].value_counts()[item_ids].to_numpy()

    lists = []
    for user, history in window[window["user_id"].isin(users)].groupby("user_id"):
        item_indices = history["item_id"].map(dataset.iid_map.get)
        baskets = item_indices.groupby(history["date"]).agg(list).tolist()
        scores = model.score(dataset.uid_map[user], baskets)
        best_items = item_ids[np.lexsort((-popularity, -scores))[:K]]
        lists += [(day, user, rank, item) for rank, item in enumerate(best_items, start=1)]
    return lists


def main() -> None:
    """Write the lists of the days that the command line names."""
    events_path, first_day, day_count, output_path = sys.argv[1:]
    events = pd.read_parquet(events_path).sort_values("timestamp")
    events["date"] = events["timestamp"].dt.normalize()
    events = events[["user_id", "date", "item_id"]].drop_duplicates()
    rows = []
    for day in pd.date_range(first_day, periods=int(day_count)):
        rows += build_day_lists(events, day)
    pd.DataFrame(rows, columns=["date", "user_id", "rank", "item_id"]).to_parquet(output_path)


if __name__ == "__main__":
    main()
