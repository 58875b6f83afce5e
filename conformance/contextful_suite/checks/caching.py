"""What the checks of the result cache share."""

BUDGET = 100_000
TEXTS = "SELECT text FROM notes"
PEOPLE = "SELECT name, phone, pay FROM people"


def state_of(answer):
    return answer.payload.get("contextful.internals", {}).get("cache")


def hits(client, sql, **arguments):
    return state_of(client.query(sql, internals=True, **arguments)) == "hit"


def twice(client, sql, **arguments):
    return ["hit" if hits(client, sql, **arguments) else "no hit" for _ in range(2)]


def starts_afresh(client, sql, **arguments):
    """Whether a statement misses at first. Its repeat leaves it in any cache that would keep it."""
    return twice(client, sql, **arguments)[0] == "no hit"


def bulky(size, generator):
    return f"SELECT '{generator.randbytes(size // 2).hex()}' AS filler FROM notes WHERE id = 1"
