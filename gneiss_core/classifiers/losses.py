"""From the mean of a text's rows to each label's probability, as each of fastText's losses has it."""

from collections.abc import Sequence

import numpy as np

from gneiss_core.base.kernels import Offsets
from gneiss_core.classifiers.kernel import Sums
from gneiss_core.classifiers.model_file import Loss

# The library adds this to every probability, and in a tree to every branch on the way.
LIBRARY_OFFSET = 1e-5
# For one-vs-all it looks the sigmoid up in a table.
TABLE_END, TABLE_STEPS_PER_UNIT = 8, 32


def sigmoid(logits: Sums) -> Sums:
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-logits)))


def label_tree(counts: Sequence[int]) -> Offsets:
    """The left and right child of each inner node of Huffman's tree. Labels come first, and the root last."""
    sizes, leaf, inner, children = list(counts), len(counts) - 1, len(counts), []
    for _ in range(len(counts) - 1):
        pair = []
        for _ in range(2):
            if leaf >= 0 and (inner == len(sizes) or sizes[leaf] < sizes[inner]):
                pair.append(leaf)
                leaf -= 1
            else:
                pair.append(inner)
                inner += 1
        children.append(pair)
        sizes.append(sizes[pair[0]] + sizes[pair[1]])
    return np.array(children, np.int64)


def probabilities(loss: Loss, logits: Sums, tree: Offsets) -> Sums:
    """A row a text, and a column a label."""
    if loss == "softmax":
        powers = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(powers / powers.sum(axis=1, keepdims=True))
    if loss == "hs":
        # The library's product reaches 1 + depth * LIBRARY_OFFSET, but thresholds and log-odds need at most 1.
        return np.asarray((_down_the_tree(logits, tree, LIBRARY_OFFSET) - LIBRARY_OFFSET).clip(0, 1))
    stepped = sigmoid(np.floor(logits * TABLE_STEPS_PER_UNIT) / TABLE_STEPS_PER_UNIT)
    return np.where(np.abs(logits) > TABLE_END, logits > 0, stepped)


def compute_tie_order(loss: Loss, tree: Offsets) -> Offsets | slice:
    """Return an index that orders the labels by their priority in a tie for the top label, highest first.

    In fastText's `predict` with k=1, a label replaces an earlier one of equal probability. It visits the labels
    by index or, in a hierarchical softmax, depth first with the left child first. This is the reverse order.
    """
    if loss != "hs":
        return slice(None, None, -1)  # a view, which is faster than an array of indices
    label_count = len(tree) + 1
    order, stack = [], [label_count + len(tree) - 1]
    while stack:
        if (node := stack.pop()) < label_count:
            order.append(node)
        else:
            stack.extend(tree[node - label_count])
    return np.array(order, np.int64)


def log_odds(loss: Loss, logits: Sums, tree: Offsets, weights: Sums) -> tuple[Sums, Sums]:
    """Of the score with these weights on the labels, and how fast it changes with each logit.

    The library's table and offset are left out, since they would hide what each word does.
    """
    if loss == "softmax":
        chances = probabilities(loss, logits, tree)
    else:
        chances = _down_the_tree(logits, tree, 0) if loss == "hs" else sigmoid(logits)
    good = weights * chances
    bad = (1 - weights) * chances if loss in ("softmax", "hs") else weights * sigmoid(-logits)
    good_sum, bad_sum = (np.maximum(part.sum(axis=1, keepdims=True), 1e-300) for part in (good, bad))
    odds, shares = np.log(good_sum) - np.log(bad_sum), good / good_sum - bad / bad_sum
    if loss == "softmax":
        return odds[:, 0], shares
    if loss != "hs":
        return odds[:, 0], good / good_sum * (1 - chances) + bad / bad_sum * chances
    below, slopes = list(shares.T), np.zeros_like(logits)
    for node, (left, right) in enumerate(tree):
        below.append(below[left] + below[right])
        slopes[:, node] = below[right] - below[-1] * sigmoid(logits[:, node])
    return odds[:, 0], slopes


def _down_the_tree(logits: Sums, tree: Offsets, offset: float) -> Sums:
    labels = len(tree) + 1
    rights, lefts = (np.ascontiguousarray(sigmoid(sign * logits.T)) + offset for sign in (1, -1))
    reached = np.ones((labels + len(tree), len(logits)))
    for node in reversed(range(len(tree))):
        left, right = tree[node]
        reached[left], reached[right] = reached[labels + node] * lefts[node], reached[labels + node] * rights[node]
    return reached[:labels].T
