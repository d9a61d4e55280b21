"""Seeded damage to files and databases, for the tests of whatever reads them."""

import sqlite3
from contextlib import closing

_FILLERS = [b"\xff" * 8, bytes(8), b" nan ", b"-", b"e308", b"\n", b" 1000000000000 ", b" 0 ", b"#", b""]
_VALUES = [None, -1, 0, 1, 7, 2**31, 2**62, 0.5, 1e308, "text", b"", b"\xff" * 72]


def flipped(content, place, bit):
    return content[:place] + bytes([content[place] ^ 1 << bit]) + content[place + 1 :]


def damaged(content, rng):
    """With a bit flipped, or with a stretch or the rest replaced by chance bytes, a number or another stretch."""
    place, other = rng.integers(len(content), size=2)
    if rng.random() < 0.25:
        return flipped(content, place, rng.integers(8))
    fillers = [rng.bytes(1), rng.bytes(8), content[other : other + 40], *_FILLERS]
    return content[:place] + fillers[rng.integers(len(fillers))] + content[place + rng.choice([0, 1, 8, 10**9]) :]


def query(database, statement, *values):
    with closing(sqlite3.connect(database)) as connection, connection:
        return connection.execute(statement, values).fetchall()


def damage_a_cell(database, rng, tables):
    """Give it a value of any type, or damage its blob. SQLite itself sees nothing wrong with either."""
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.executescript("PRAGMA synchronous = OFF; PRAGMA ignore_check_constraints = ON")
        table = rng.choice(tables)
        cursor = connection.execute(f"SELECT rowid, * FROM {table}")
        rows, column = cursor.fetchall(), rng.integers(1, len(cursor.description))
        row = rows[rng.integers(len(rows))]
        is_blob = isinstance(row[column], bytes) and row[column] and rng.random() < 0.8
        value = damaged(row[column], rng) if is_blob else _VALUES[rng.integers(len(_VALUES))]
        try:
            name = cursor.description[column][0]
            connection.execute(f"UPDATE OR IGNORE {table} SET {name} = ? WHERE rowid = ?", [value, row[0]])
        except sqlite3.IntegrityError:  # a primary key takes nothing but whole numbers
            connection.execute(f"DELETE FROM {table} WHERE rowid = ?", [row[0]])


def flip_a_bit(database, table, column, row=0):
    rows = query(database, f"SELECT rowid, {column} FROM {table} WHERE length({column}) ORDER BY rowid")
    key, blob = rows[row]
    middle = len(blob) // 8 * 4
    query(database, f"UPDATE {table} SET {column} = ? WHERE rowid = ?", flipped(blob, middle, 0), key)
    return key
