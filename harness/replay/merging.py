"""Where the engine merges a fuzzy word's terms with equal ones beside them.

Lucene flattens optional clauses that have no boost, and adds up equal terms. It keeps the document frequency of just
one of them, whichever its hash table gives first, so only the engine can say which.
"""

from collections.abc import Callable, Iterator
from typing import Any

from harness.replay import tree
from harness.replay.tree import Leaf, Node, Tree, Weight


def merging(root: Tree, weight: Weight, clause: Callable[[], Any]) -> Tree:
    """Mark the leaves that the engine flattens into this clause, if a fuzzy word is among them."""
    found = list(_flattened(root, weight)) if isinstance(root, Node) and _adds_up(root) else []
    fuzzy = {leaf.source.field for leaf in found if isinstance(leaf.source, tree.Expansion) and leaf.source.blended}
    if not fuzzy or len(found) < 2:
        return root
    merged_in, chosen = tree.clause_bytes(clause()), {id(leaf) for leaf in found}

    def marked(leaf: Leaf) -> Leaf:
        source = leaf.source
        if id(leaf) in chosen and isinstance(source, tree.Terms | tree.Expansion) and source.field in fuzzy:
            return leaf._replace(source=source._replace(merged_in=merged_in))
        return leaf

    return tree.with_leaves(root, marked)


def _adds_up(node: Node) -> bool:
    is_sum = node.operation == tree.SUM or (node.operation == tree.DIS_MAX and node.tie_breaker == tree.ONE)
    return is_sum and node.minimum <= 1 and not node.path


def _flattened(node: Node, weight: Weight, *, outermost: bool = True) -> Iterator[Leaf]:
    for role, child in node.children:
        if role != tree.OPTIONAL:
            continue
        if isinstance(child, Node):
            if _adds_up(child) and all(inner == tree.OPTIONAL for inner, _ in child.children):
                yield from _flattened(child, weight, outermost=False)
        elif isinstance(child.source, tree.Terms):
            # A lone term merges whatever its boost.
            if len(child.source.terms) == 1 and (outermost or child.weight == weight):
                yield child
        elif isinstance(child.source, tree.Expansion) and child.weight == weight:
            yield child
