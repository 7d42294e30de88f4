"""What the scripts that measure speed have in common."""

import statistics

# Our arena asks for transparent huge pages. This makes a peer's malloc do the same.
HUGE_PAGES = "GLIBC_TUNABLES=glibc.malloc.hugetlb=1"


def spread(values: list[float]) -> str:
    """The median, and the range in brackets."""
    digits = 0 if min(values) >= 20 else 2
    middle, low, high = statistics.median(values), min(values), max(values)
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"
