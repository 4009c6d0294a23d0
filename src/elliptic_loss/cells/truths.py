"""The ways to write no and yes. All are in their canonical spelling."""

from collections.abc import Collection

WORDS = (("false", "true"), ("no", "yes"), ("0", "1"))
# A letter may as well be a code, so it is a truth only where a column holds nothing else.
_PAIRS = (*WORDS, ("n", "y"), ("f", "t"))
TRUTH = {word: value for pair in _PAIRS for value, word in enumerate(pair)}


def truth_pair(levels: Collection[str]) -> tuple[str, ...]:
    """Return a column's words for no and yes, if it has one such pair.

    >>> truth_pair({"yes"}), truth_pair({"no", "yes", "maybe"}), truth_pair({"0", "1", "2"})
    (('no', 'yes'), ('no', 'yes'), ())
    """
    used = [pair for pair in _PAIRS if any(word in levels for word in pair)]
    if len(used) != 1:
        return ()
    only = all(level in used[0] for level in levels)
    return used[0] if only or (used[0] in WORDS[:2] and all(word in levels for word in used[0])) else ()


def mixed_pair(levels: Collection[str]) -> tuple[str, ...]:
    """The same for a column that mixes the pairs, as yes, TRUE and 0, and holds nothing else."""
    spelt_out = [pair for pair in WORDS[:2] if any(word in levels for word in pair)]
    return spelt_out[0] if spelt_out and all(level in TRUTH for level in levels) else ()


def in_pair(level: str, pair: tuple[str, ...]) -> str:
    return pair[TRUTH[level]] if pair and level in TRUTH else level
