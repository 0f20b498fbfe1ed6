"""Names as users type them."""

from collections.abc import Iterable


def find(name: str, known: Iterable[str]) -> str | None:
    """The known name with that spelling, or else the only one that differs from it in letter case alone."""
    alike = [each for each in known if each.lower() == name.lower()]
    return name if name in alike else alike[0] if len(alike) == 1 else None
