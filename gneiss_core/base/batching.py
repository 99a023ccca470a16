"""Gathers small things into runs, because each run has a fixed cost downstream."""

from collections.abc import Callable, Iterable, Iterator

BATCH_BYTES = 8 << 20
BATCH_ROWS = 65_536


def batched[Item](
    items: Iterable[Item],
    measure: Callable[[Item], tuple[int, int]],
    enough: tuple[int, int] = (BATCH_BYTES, BATCH_ROWS),
) -> Iterator[list[Item]]:
    """A run ends with enough bytes or rows. If the items break off, those before the break are still given."""
    waiting: list[Item] = []
    size = rows = 0
    try:
        for item in items:
            item_size, item_rows = measure(item)
            waiting.append(item)
            size, rows = size + item_size, rows + item_rows
            if size >= enough[0] or rows >= enough[1]:
                yield waiting
                waiting, size, rows = [], 0, 0
    except Exception:
        if waiting:
            yield waiting
        raise
    if waiting:
        yield waiting
