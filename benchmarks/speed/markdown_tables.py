"""Markdown tables that are printed one row at a time."""


def print_row(*cells: object) -> None:
    """Print one row.

    Args:
        *cells: The row's values.
    """
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*titles: str) -> None:
    """Print the header row and its separator.

    Args:
        *titles: The column titles.
    """
    print_row(*titles)
    print("|---" * len(titles) + "|")
