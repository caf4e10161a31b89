"""Counter-based random numbers: a draw depends on what it is for, never on earlier draws.

Keys and draws are 32-bit values held in int64. Both multipliers are below 2**31, so no product
overflows.
"""

from gpuboost._formulas.primitives import Value, to_float, to_wide_integer, where

DRAWS = 1 << 32
"""The number of different draws."""
_MASK = DRAWS - 1
# A position stays put in all rounds with probability 2**-rounds.
SHUFFLE_ROUNDS = 12

# Purposes, each of which derives its own key.
FOR_BIN_EDGES = 0
FOR_TREES = 1
FOR_ROWS = 2
FOR_TREE_FEATURES = 3
FOR_LEVEL_FEATURES = 4
FOR_NODE_FEATURES = 5
FOR_THRESHOLDS = 6
FOR_MEMBERS = 7
FOR_CATEGORIES = 8
FOR_FOLDS = 9
FOR_PROBES = 10
FOR_GRADIENTS = 11
FOR_TIES = 12


def _mix(bits: Value) -> Value:
    bits = ((bits ^ (bits >> 16)) * 0x21F0AAAD) & _MASK
    bits = ((bits ^ (bits >> 15)) * 0x735A2D97) & _MASK
    return bits ^ (bits >> 15)


def draw(key: Value, counter: Value) -> Value:
    """Hash a key and a counter to a uniform draw, which also serves as a new key."""
    return _mix(_mix((counter + 0x9E3779B9) & _MASK) ^ key)


def draw_below(key: Value, counter: Value, bound: Value) -> Value:
    """Draw a whole number in [0, bound), for a bound below 2**31."""
    return (draw(key, counter) * bound) >> 32


def draw_mass(key: Value, counter: Value, total: Value) -> Value:
    """Draw a whole number in [0, total), for a total below 2**62."""
    share = to_float(draw(key, counter)) * (1 / DRAWS)
    return to_wide_integer(share * to_float(total))


def swap_or_not(key: Value, position: Value, count: Value) -> Value:
    """Pair up ``count`` positions, and toss a coin for each pair."""
    partner = ((key * count) >> 32) - position
    partner = where(partner < 0, partner + count, partner)
    coin = draw(key, where(partner > position, partner, position)) & 1
    return where(coin == 1, partner, position)


def shuffle(key: Value, position: Value, count: Value) -> Value:
    """Return where a random permutation of ``count`` items sends ``position``.

    So exactly k of n features can be sampled with no sort and no memory.
    """
    for turn in range(SHUFFLE_ROUNDS):
        position = swap_or_not(draw(key, turn), position, count)
    return position


def row_is_sampled(tree_key: Value, row: Value, kept_draws: Value) -> Value:
    """Keep a row with probability ``kept_draws / DRAWS``."""
    return draw(draw(tree_key, FOR_ROWS), row) < kept_draws


def feature_is_sampled(
    tree_key: Value, depth: Value, node: Value, feature: Value, rules: Value
) -> Value:
    """Sample the tree's features from all, the level's from those, and the node's from those."""
    place = feature
    is_sampled = feature >= 0
    if rules.tree_features < rules.features:
        place = shuffle(draw(tree_key, FOR_TREE_FEATURES), place, rules.features)
        is_sampled = place < rules.tree_features
    if rules.level_features < rules.tree_features:
        place = shuffle(draw(draw(tree_key, FOR_LEVEL_FEATURES), depth), place, rules.tree_features)
        is_sampled = is_sampled & (place < rules.level_features)
    if rules.node_features < rules.level_features:
        place = shuffle(draw(draw(tree_key, FOR_NODE_FEATURES), node), place, rules.level_features)
        is_sampled = is_sampled & (place < rules.node_features)
    return is_sampled
