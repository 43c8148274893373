"""Event logs with a known answer: each user follows one cycle of items, one item per day."""

import datetime as dt

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

ITEM_COUNT = 120
FIRST_DAY = dt.date(2024, 3, 1)
SECONDS_PER_DAY = 86_400
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SIZES = ["small", "large"]
COLOURS = ["red", "blue", "green", "black", "white", "pink"]
PRODUCTS = ["mug", "lamp", "chair", "scarf", "kettle", "pencil", "rug", "candle", "soap", "clock"]
# The cycle is shuffled, so that neither ids nor titles predict it.
CYCLE = np.random.default_rng(0).permutation(ITEM_COUNT)


def format_item_id(index):
    return f"{index:05d}"


def format_title(index):
    return f"{SIZES[index // 60]} {COLOURS[index % 6]} {PRODUCTS[index // 6 % 10]}"


def format_day(day_index):
    return str(FIRST_DAY + dt.timedelta(day_index))


def generate_sequences(user_count, length):
    """Return each user's item ids. A longer `length` extends the same sequences."""
    offsets = np.random.default_rng(1).integers(ITEM_COUNT, size=user_count)
    return [
        [format_item_id(CYCLE[(offset + step) % ITEM_COUNT]) for step in range(length)]
        for offset in offsets
    ]


def build_sequence_dataset(sequences, **extra_columns):
    """Return a dataset with one row per user, whose events are one day apart."""
    times = [
        [SECONDS_PER_DAY * (19_000 + day) + 3600 for day in range(len(items))]
        for items in sequences
    ]
    columns = {
        "user_id": [f"u{user}" for user in range(len(sequences))],
        "items": pa.array(sequences, pa.list_(pa.string())),
        "times": pa.array(times, pa.list_(pa.int64())),
    }
    return ds.dataset(pa.table(columns | extra_columns))


def build_evaluation_dataset(sequences):
    """Return an evaluation dataset in which each sequence's last item is the target."""
    return build_sequence_dataset(
        [items[:-1] for items in sequences],
        now=[SECONDS_PER_DAY * (19_000 + len(items) - 1) for items in sequences],
        targets=[items[-1:] for items in sequences],
    )


def write_project(directory, user_count=300, day_count=8):
    """Write one event file per day, a catalogue and a config. Return the config's path."""
    (directory / "logs").mkdir(parents=True)
    sequences = generate_sequences(user_count, day_count)
    for day_index in range(day_count):
        day = format_day(day_index)
        rows = [
            f"u{user},{items[day_index]},{day} 10:00:00" for user, items in enumerate(sequences)
        ]
        (directory / "logs" / f"{day}.csv").write_text("\n".join(["user,item,time", *rows]))
    rows = [f"{format_item_id(index)},{format_title(index)}" for index in range(ITEM_COUNT)]
    (directory / "items.csv").write_text("\n".join(["id,title", *rows]))
    (directory / "cobra.yaml").write_text(f"""
name: shop
events: {{path: logs/*.csv, user: user, item: item, time: time}}
items: {{path: items.csv, id: id, text: [title]}}
model:
  text_model: {TEXT_MODEL}
  ids: {{steps: 20}}
  network: {{width: 32, dropout: 0.05}}
  training: {{steps: 200, learning_rate: 0.01}}
""")
    return directory / "cobra.yaml"
