"""The days on which the packages that the rules speak of were released, for an index that does not tell."""

from functools import cache

from accelres.knowledge.tables import Tables

TABLE = "release_dates.json"


def release_dates(tables: Tables, name: str) -> dict[str, str]:
    """Map each final release of a package to its day. A package that the table lacks has none."""
    return dict(pair.split("@") for pair in _by_name(tables).get(name, "").split())


@cache
def _by_name(tables: Tables) -> dict[str, str]:
    return {record["name"]: record["releases"] for record in tables.load(TABLE)["records"]}
