"""An order statistic of a sliding window, in O(log n) an event.

The window's smallest scores sit in one max-heap and the rest, negated, in another. The heaps share
a stretch of nodes: the small one grows from its front and the large one from its back. The same
nodes hold a ring, in order of arrival, that says where in the heaps each score is.

Windows take their stretches from a shared arena, and move to a longer one as they fill. So a key
that is seen once costs a few nodes, whatever the window's length.
"""

from typing import NamedTuple

import numpy as np

from streamconf.arrays import Records
from streamconf.compiled import kernel
from streamconf.snapshots import require_within
from streamconf.structs import Array, Int32, Struct


class Node(Struct):
    score: float
    arrival: Int32  # the ring position of this heap node's score
    place: Int32  # the heap node of this ring position's score, counted from the window's start


class Window(Struct):
    start: int
    capacity: int
    count: int
    small_count: int
    added: int  # how many scores it has ever had, which gives each its place in the ring


class ArenaUse(Struct):
    used: int
    longest_due: int  # the longest stretch that a window has been about to take


GROWTH = 8
FRONT, BACK = 1, -1  # the direction in which a heap grows, and the sign of its scores


class Arena(NamedTuple):
    nodes: Array[Node]
    use: Array[ArenaUse]


def nodes_for_window(length: int) -> int:
    """The most nodes that one window takes from the arena in its life."""
    return length + (nodes_for_window(length // GROWTH) if length >= GROWTH else 0)


def require_windows(windows: Records, lengths: Records, nodes: int) -> None:
    """Refuse stored windows that would lead a kernel outside the arena."""
    require_within("window capacities", windows["capacity"], lengths + 1)
    require_within("window starts", windows["start"], nodes - windows["capacity"] + 1)
    require_within("window counts", windows["count"], windows["capacity"] + 1)
    require_within("window heaps", windows["small_count"], windows["count"] + 1)


@kernel
def add_score(window: Window, arena: Arena, length: int, score: float) -> None:
    """Add a score, dropping the oldest if the window already has `length`."""
    if window.count < length:
        if window.count == window.capacity:
            _move_to_longer_stretch(window, arena, length)
        _insert(window, arena.nodes, score)
        if window.count == window.capacity < length:
            use = arena.use[0]
            use.longest_due = max(use.longest_due, _next_capacity(window, length))
    else:
        _replace(window, arena.nodes, window.added % length, score)
    window.added += 1


@kernel
def replace_score(window: Window, nodes: Array[Node], number: int, score: float) -> None:
    """Change the score that was added when the window had had `number`, if it is still there."""
    if 0 < window.added - number <= window.count:
        _replace(window, nodes, number % window.count, score)


@kernel
def select_rank(window: Window, nodes: Array[Node], rank: int) -> float:
    """The `rank`-th smallest score, counting from 1. Infinite if there are fewer."""
    if rank > window.count:
        return np.inf
    while window.small_count != rank:
        _pass_top(window, nodes, FRONT if window.small_count > rank else BACK)
    return float(nodes[window.start].score)


@kernel
def clear_window(window: Window) -> None:
    """Forget the scores and keep the stretch."""
    window.count = window.small_count = window.added = 0


@kernel
def _insert(window: Window, nodes: Array[Node], score: float) -> None:
    is_small = window.small_count > 0 and score < nodes[window.start].score
    heap = FRONT if is_small else BACK
    arrival = window.count
    window.count += 1
    window.small_count += is_small
    _settle(window, nodes, heap, _size(window, heap) - 1, heap * score, arrival)


@kernel
def _replace(window: Window, nodes: Array[Node], arrival: int, score: float) -> None:
    place = nodes[window.start + arrival].place
    heap = FRONT if place < window.small_count else BACK
    hole = heap * (place - _root(window, heap))
    rival = nodes[window.start + _root(window, -heap)]
    if _size(window, -heap) > 0 and heap * score > -rival.score:
        # The score belongs in the other heap, whose top comes over to keep the sizes.
        _settle(window, nodes, heap, hole, -rival.score, rival.arrival)
        heap, hole = -heap, 0
    _settle(window, nodes, heap, hole, heap * score, arrival)


@kernel
def _pass_top(window: Window, nodes: Array[Node], heap: int) -> None:
    """Move the top of `heap` to the other heap."""
    root = window.start + _root(window, heap)
    score, arrival = nodes[root].score, nodes[root].arrival
    last = nodes[root + heap * (_size(window, heap) - 1)]
    window.small_count -= heap
    if _size(window, heap) > 0:
        _settle(window, nodes, heap, 0, last.score, last.arrival)
    _settle(window, nodes, -heap, _size(window, -heap) - 1, -score, arrival)


@kernel
def _settle(
    window: Window, nodes: Array[Node], heap: int, hole: int, score: float, arrival: int
) -> None:
    """Fill a hole in a heap with a score, sifting it up or down."""
    start, size = window.start, _size(window, heap)
    root = start + _root(window, heap)
    while hole > 0:
        parent = (hole - 1) >> 1
        above = _node(nodes, root + heap * parent)
        if above.score >= score:
            break
        _put(nodes, start, root + heap * hole, above.score, above.arrival)
        hole = parent
    while 2 * hole + 1 < size:
        left = 2 * hole + 1
        right = min(left + 1, size - 1)
        right_wins = (
            _node(nodes, root + heap * right).score > _node(nodes, root + heap * left).score
        )
        child = left + right_wins
        below = _node(nodes, root + heap * child)
        if below.score <= score:
            break
        _put(nodes, start, root + heap * hole, below.score, below.arrival)
        hole = child
    _put(nodes, start, root + heap * hole, score, arrival)


@kernel
def _put(nodes: Array[Node], start: int, index: int, score: float, arrival: int) -> None:
    node = _node(nodes, index)
    node.score, node.arrival = score, arrival
    _node(nodes, start + arrival).place = index - start


@kernel
def _node(nodes: Array[Node], index: int) -> Node:
    node: Node = nodes[np.uint64(index)]  # unsigned, which spares the test for a negative index
    return node


@kernel
def _root(window: Window, heap: int) -> int:
    return 0 if heap == FRONT else window.capacity - 1


@kernel
def _size(window: Window, heap: int) -> int:
    return int(window.small_count if heap == FRONT else window.count - window.small_count)


@kernel
def _next_capacity(window: Window, length: int) -> int:
    capacity = length
    while capacity // GROWTH > window.capacity:
        capacity //= GROWTH
    return capacity


@kernel
def _move_to_longer_stretch(window: Window, arena: Arena, length: int) -> None:
    start, capacity = arena.use[0].used, _next_capacity(window, length)
    arena.use[0].used += capacity
    for place in range(window.count):
        node = arena.nodes[window.start + place]
        shift = 0 if place < window.small_count else capacity - window.capacity
        _put(arena.nodes, start, start + place + shift, node.score, node.arrival)
    window.start, window.capacity = start, capacity
