"""Which keys of a config read which others through `${...}`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

# The start of `${key}`, `${..key}` or `${oc.select:key}`. Other resolvers name no key.
_REFERENCE = re.compile(r"\$\{\s*(?:oc\.(?:select|dict\.\w+):\s*)?(\.*)([\w.-]+)(?![\w.:-])")


def leaves(node: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of nested dictionaries, with its dotted key."""
    if not (isinstance(node, dict) and node):
        yield key, node
        return
    for name, inner in node.items():
        yield from leaves(inner, f"{key}.{name}" if key else str(name))


def _overlap(key: str, other: str) -> bool:
    """Whether one key is the other, or lies within it."""
    return f"{key}.".startswith(f"{other}.") or f"{other}.".startswith(f"{key}.")


class Interpolations:
    def __init__(self) -> None:
        self.sources: dict[str, set[str]] = defaultdict(set)  # the keys that each key reads

    def add(self, node: Any, key: str = "") -> None:
        """Note the interpolations in an unresolved config, or in the value of one key."""
        for reader, value in leaves(node, key):
            for dots, name in _REFERENCE.findall(str(value)):
                parents = reader.split(".")[: -len(dots)] if dots else []
                self.sources[reader].add(".".join([*parents, name.rstrip(".")]))

    def readers(self, key: str, replaced: Collection[str] = ()) -> list[str]:
        """The keys that read this one, directly or through others that are not `replaced`."""
        found = [key]
        for source in found:
            found += [
                reader
                for reader, sources in self.sources.items()
                if reader not in (*found, *replaced) and any(_overlap(source, s) for s in sources)
            ]
        return found[1:]
