"""Numbers and lists as people say them."""

import math
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache

MULTIPLES = (("T", 1e12), ("B", 1e9), ("M", 1e6), ("k", 1e3))


def compact(number: float) -> str:
    """1,234 below ten thousand, then 12.3 k, 1.2 M, 4.5 B and 6.7 T."""
    for unit, size in MULTIPLES:
        if number >= max(size * 0.99995, 1e4):
            return f"{number / size:,.1f} {unit}"
    return f"{number:,.0f}"


def with_margin(number: float, margin: float, noun: str) -> str:
    """9.8 T ± 0.2 T tokens, with as many decimals as the margin needs."""
    unit, step = next(((unit, step) for unit, step in MULTIPLES if max(number, margin) >= max(step, 1e4)), ("", 1))
    decimals = min(max(-math.floor(math.log10(margin / step)), 1), 4) if margin and unit else int(bool(unit))
    return " ".join(f"{number / step:,.{decimals}f} {unit} ± {margin / step:,.{decimals}f} {unit} {noun}".split())


def size(byte_count: float) -> str:
    for unit, step in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if byte_count >= step:
            return f"{byte_count / step:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{byte_count:.0f} bytes"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def percent(share: float) -> str:
    """One decimal, but never 0% for some or 100% for not quite all."""
    if math.isnan(share):
        return "n/a"
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


@lru_cache(maxsize=4096)  # every stop of every slider is formatted at each run
def exact(number: float) -> str:
    """Every digit, and an exponent only where the zeros could not be counted: 0.00001, 30, 3e-16."""
    number = float(number)
    return f"{Decimal(repr(number)).normalize():f}" if number == 0 or 1e-9 <= abs(number) < 1e16 else repr(number)


def probability(value: float) -> str:
    """Two digits or more of whichever of hq and cc is smaller, so that 0.99996 does not read as 1."""
    nearest_end = min(value, 1 - value)
    if 0 < nearest_end < 1e-7:
        return "<0.0000001" if value < 0.5 else ">0.9999999"
    decimals = 3
    while 0 < nearest_end < 10.0 ** (1 - decimals) and decimals < 7:
        decimals += 1
    return f"{value:.{decimals}f}"


def interval(low: float, high: float) -> str:
    return "n/a" if math.isnan(low) else f"{percent(low)} to {percent(high)}"


def ordinal(number: int) -> str:
    return f"{number}{'th' if number % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], conjunction: str = "and") -> str:
    return f"{', '.join(items[:-1])} {conjunction} {items[-1]}" if len(items) > 1 else "".join(items)


def first_few(items: Sequence[str], most: int) -> str:
    return listed([*items[:most], counted(len(items) - most, "other")] if items[most:] else items)
