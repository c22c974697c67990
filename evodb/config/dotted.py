"""Settings as a tree of tables, in which a dotted key such as `stop.stall` names one value."""

from collections.abc import Iterator, Mapping
from typing import Any

from evodb.settings import Tree


def overridden(tree: Mapping[str, Any], overrides: Mapping[str, Any]) -> Tree:
    """A copy of `tree` with each dotted key set. None removes a key."""
    result = _copied(tree)
    for key, value in overrides.items():
        *sections, name = key.split(".")
        table = result
        for section in sections:
            found = table.get(section)
            if not isinstance(found, dict):
                # A bare name or rate is short for a table that holds just that.
                short = "name" if isinstance(found, str) else "rate"
                table[section] = {} if found is None else {short: found}
            table = table[section]
        if value is None:
            table.pop(name, None)
        else:
            table[name] = value
    return result


def _copied(tree: Mapping[str, Any]) -> Tree:
    """Only tables are ever changed in place, so a long list of seeds can be shared."""
    return {
        key: _copied(value) if isinstance(value, dict) else value for key, value in tree.items()
    }


def flattened(tree: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each setting under its dotted key."""
    for section, table in tree.items():
        if isinstance(table, dict):
            yield from ((f"{section}.{name}", value) for name, value in table.items())
        else:
            yield section, table


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Tree:
    """The overrides that turn `old` into `new`. The operators count as one, having an order."""
    before, after = (
        dict(flattened({key: value for key, value in tree.items() if key != "operators"}))
        for tree in (old, new)
    )
    changed = {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}
    # To Python, the option 1 is the option 1.0, and the order of a dict's genes means nothing.
    if repr(before.get("genome.genes")) != repr(after.get("genome.genes")):
        changed["genome.genes"] = after.get("genome.genes")
    if list((old.get("operators") or {}).items()) != list((new.get("operators") or {}).items()):
        changed["operators"] = new.get("operators")
    return changed
