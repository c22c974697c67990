"""How large a table may be."""

from evodb.errors import EvodbError

MAX_ROWS = 10_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 50_000_000
MAX_BYTES = 1_500_000_000


def check_size(source: str, rows: int, columns: int) -> None:
    """Refuse a table that is past a limit. Call this before making room for it."""
    for what, count, limit in (
        ("rows", rows, MAX_ROWS),
        ("columns", columns, MAX_COLUMNS),
        ("cells", rows * columns, MAX_CELLS),
    ):
        if count > limit:
            raise EvodbError(f"{source} has {count:,} {what}; the limit is {limit:,}")
