"""Words the parts that messages have in common."""


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "2,000 deliveries"."""
    plural = f"{noun[:-1]}ies" if noun.endswith("y") and noun[-2] not in "aeou" else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"
