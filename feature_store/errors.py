"""The two kinds of failure: bad input, which a retry cannot fix, and a faulty environment."""


class DataError(Exception):
    """Input data or a setting cannot be used. The message names the cause and the remedy.

    The message may be stored or sent in an alert, so it never quotes a source row or value.
    Attach those with `add_note`: notes are only displayed.
    """


class SetupError(Exception):
    """The machine, the storage or a service failed, so a retry may succeed."""
