"""Ways to damage a file that know nothing of ppl: its bytes, its words, a JSON value or an array."""

import copy
import re

import numpy as np

WORDS = [
    *(
        "nan",
        "inf",
        "-inf",
        "-1",
        "0",
        "1",
        "2",
        "0.5",
        "1e999",
        "1e-999",
        "9" * 30,
        "9" * 5000,
        "1_0",
        "0x1f",
    ),
    *(
        "1,5",
        "1.500",
        "1 250,5",
        "−3",
        "٣",
        "²",
        "12%",
        "NA",
        "null",
        "true",
        "Total",
        "2024-01-31",
        "o\u0308",
    ),
    *(
        '""',
        "\0",
        "\r",
        "\r\n",
        "\ufeff",
        "\u2028",
        "\x1b",
        "\x0c",
        "\xa0",
        "x" * 140_000,
        "[" * 3000,
        "\\ud800",
    ),
    *"\"'`\\\n\t ,;|#%&<>=(){}[]:",
]
VALUES = [
    *(None, True, False, 0, 1, -1, 2, 31, 0.5, 1e308, 2**63, -(10**400), np.nan, np.inf, "", "a", "1", "NA"),
    *(
        "\0",
        "\ud800",
        [],
        [[]],
        [None],
        [0],
        [1, 2],
        [1, "a"],
        [[1], [2, 3]],
        [True, 0.5],
        [{}],
        {},
        {"a": 1},
    ),
    *([10**400, None], [2**63, 0.5], {"": [None]}, [{"a": 1}, {"b": "c"}]),
]
NUMBERS = [0, 1, -1, 2, 0.5, 100, 1e-320, 1e18, 1e308, -1e308, np.nan, np.inf, -np.inf]
TYPES = ["?", "i1", "u1", "i8", "u8", "f2", "f4", "f8", ">f8", "g", "c16", "U3", "M8[D]", "O"]


def of_bytes(content, random):
    """Overwrite, cut out or repeat a few bytes, or cut the file short."""
    at, length = random.randrange(len(content) + 1), random.choice([1, 1, 1, 2, 4, 8, 40])
    before, piece, after = content[:at], content[at : at + length], content[at + length :]
    flipped = bytes(byte ^ (1 << random.randrange(8)) for byte in piece)
    overwritten = [flipped, flipped, flipped, random.randbytes(len(piece)), b"\xff" * length, bytes(length)]
    return (
        before if random.random() < 0.05 else before + random.choice([*overwritten, b"", piece * 2]) + after
    )


def of_words(text, random):
    """Change a word into another of its kind, splice in odd ones, or move, drop or repeat a line."""
    way = random.random()
    if way < 0.2:
        lines = text.splitlines(keepends=True) or [""]
        line = lines.pop(random.randrange(len(lines)))
        lines.insert(random.randint(0, len(lines)), line * random.randint(0, 2))
        return "".join(lines)
    parts = re.findall(r"[\w.]+|\s+|.", text) or [""]
    words = [at for at, part in enumerate(parts) if part[:1].isalnum()]
    if way < 0.6 and words:
        at = random.choice(words)
        alike = [parts[other] for other in words if parts[other][0].isdigit() == parts[at][0].isdigit()]
        parts[at] = random.choice(random.choice([alike, WORDS]))
    else:
        at, removed = random.randrange(len(parts) + 1), random.choice([0, 0, 1, 1, 1, 3, 10, 1000])
        parts[at : at + removed] = random.choices(random.choice([parts, WORDS]), k=random.randint(0, 2))
    return "".join(parts)


def of_text(text, random):
    """The bytes of a text with a change or two, now and then in another encoding or with broken bytes."""
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        text = of_words(text, random)
    encoding = random.choice(["utf-8"] * 30 + ["utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
    content = text.encode(encoding, errors="replace")
    return of_bytes(content, random) if random.random() < 0.1 else content


def _places(value):
    """Each container within a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def of_json(value, random, spare=VALUES):
    """A copy with one part dropped, wrapped, nudged or replaced. Parts near the top are chosen more often."""
    root = [copy.deepcopy(value)]
    places = list(_places(root))
    named = [(holder, key) for holder, key in places if isinstance(holder, dict)]
    holder, key = random.choice(random.choice([places, named or places]))
    old, way = holder[key], random.random()
    if way < 0.15 and holder is not root:
        del holder[key]
    elif way < 0.25:
        holder[key] = random.choice(
            [[old], [old, old], {"a": old}, old * 2 if isinstance(old, list) else None]
        )
    elif way < 0.5:
        alike = [other[at] for other, at in places if type(other[at]) is type(old)]
        holder[key] = (
            old + random.choice([-1, 1]) if type(old) is int else copy.deepcopy(random.choice(alike))
        )
    else:
        holder[key] = copy.deepcopy(random.choice(spare))
    return root[0]


def of_array(array, random):
    """An array of another type or shape, or with other numbers."""
    way = random.random()
    if way < 0.25:
        with np.errstate(all="ignore"):
            return array.astype(random.choice(TYPES))
    if way < 0.45:
        shapes = [array[:0], array[:1], array[1:], array.T, array[..., None], array[..., :0], array.ravel()]
        return random.choice([*shapes, np.concatenate([array, array]), array[::-1], np.array(1.0)])
    number = random.choice(NUMBERS)
    changed = array.astype(array.dtype if number in (0, 1, -1, 2) else float)
    at = random.randrange(max(array.size, 1))
    changed.flat[random.choice([slice(None), slice(1, None), slice(at, at + 1), slice(-1, None)])] = number
    return changed
