"""Stored column names, and the schemas of the tables that are shared between runs."""

import pyarrow as pa

USER = "user_id"
ITEM = "item_id"
TIME = "time"
DAY = "day"
TYPE = "event_type"  # in lower case; null without `events.type`

# Checks group rows by a label: the ISO date of their day, or one of these.
LABEL = "label"
WHOLE_LOG = "the log"  # every row, under the leave-one-out split
NO_DAY = "no day"  # rows whose time is unreadable

# Raw events
FILE = "file"
ROW_HASH = "row_hash"  # hash of every source column
STATUS = "status"
REASON = "reason"  # why the row was rejected
SOURCE_ROW = "source_row"  # text of a rejected row
REVENUE = "revenue"
EXTRAS = "extras"  # map of the source columns that custom expectations read

# Values of STATUS
KEPT = "kept"
FILTERED = "filtered"
ANONYMOUS = "anonymous"
REJECTED = "rejected"

# Catalogue
FIELDS = "fields"  # values of `items.text`, in the config's order
ATTRIBUTES = "attributes"  # values of `items.attributes`, in the config's order
EMBEDDING = "embedding"
AVAILABLE = "available"
LAUNCHED = "launched"
DESCRIPTION_COLUMNS = (FIELDS, ATTRIBUTES, EMBEDDING, AVAILABLE, LAUNCHED)
INVALID_LAUNCH_DATE = "bad_launch"

# Catalogue history: a description is valid from SINCE (inclusive) to UNTIL (exclusive).
SINCE = "since"
UNTIL = "until"

# Training events
TIE = "tie"  # orders the events of a user that have the same time
HELD_OUT = "held_out"

# Sequences and evaluation cases
ITEMS = "items"
TIMES = "times"  # seconds since 1970 on the local clock
TYPES = "types"  # only with `events.type`
NOW = "now"  # time of the query, on the same clock
TARGETS = "targets"

# Recommendations
RANK = "rank"
SCORE = "score"
MODEL_VERSION = "model_version"

PREDICTIONS = pa.schema(
    {USER: pa.string(), RANK: pa.int32(), ITEM: pa.string(), SCORE: pa.float32()}
)
RECOMMENDATIONS = pa.schema([*PREDICTIONS, (MODEL_VERSION, pa.int32()), (DAY, pa.date32())])
EMBEDDINGS = pa.schema(
    {"text_model": pa.string(), "text": pa.string(), EMBEDDING: pa.list_(pa.float32())}
)
EXPOSURES = pa.schema(
    {
        "experiment": pa.string(),
        USER: pa.string(),
        "arm": pa.string(),
        TIME: pa.timestamp("us", "UTC"),
    }
)
JOURNAL = pa.schema(
    {
        "format_version": pa.int32(),
        "number": pa.int64(),
        "written": pa.timestamp("us", "UTC"),
        "key": pa.string(),
        "entry": pa.string(),  # JSON
    }
)
