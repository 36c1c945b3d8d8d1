"""The graph in parts, each of which one task holds, and the way back from parts to the nodes' own blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fewlabel.blocks import Array, Blocks, Dataset, Matrix, grouped, home_blocks
from fewlabel.learners.graph.cuts import Cut
from fewlabel.learners.graph.edges import Edges, positions_in
from fewlabel.learners.graph.nodes import NodeLabels, Nodes
from fewlabel.learners.graph.sweeps import Sweeps
from fewlabel.learners.graph.system import Form, faintest_score

_SAMPLE_ROWS_PER_PART = 1000
_SAMPLE_BYTES = 64 << 20

_Located = tuple[Array, Edges, Array, Array]
"""The parts of a block's nodes; some edges; the parts of their sources, and of their destinations."""


@dataclass(frozen=True)
class Subgraph:
    """Some nodes, in order of address, and their rows of the linear system."""

    address: Array
    weights: Matrix
    """Columns are these nodes, then their neighbours in other parts, by part and then by address."""
    borders: dict[int, Array]
    """For each other part, the positions of the nodes that touch it: just those that it has columns for, in order."""
    diagonal: Array
    sources: Array
    sweeps: Sweeps
    """Solves with the edges inside the part alone."""

    def send(self, values: Array) -> Iterator[tuple[int, int, Array]]:
        """What the other parts need of a row of values for each node."""
        return ((key, 0, values[at]) for key, at in self.borders.items())

    def product(self, values: Array, received: Iterator[Array]) -> Array:
        """This part's rows of the system's matrix, times its own and its neighbours' values."""
        product: Array = self.diagonal[:, None] * values - self.weights @ np.concatenate([values, *received])
        return product


def split(nodes: Nodes, edges: Blocks[Edges], form: Form, count: int) -> tuple[Blocks[Subgraph], float]:
    """At most `count` parts, and the faintest score to trust."""
    data, labels = nodes.data, nodes.labels
    locate = _by_cluster if data.width else _by_address
    located = locate(data, edges, count)

    def send(block: tuple[int, _Located]) -> Iterator[tuple[int, int, Any]]:
        key, (node_part, links, source_part, destination_part) = block
        if len(node_part):
            known = labels.open(key)
            yield from ((part, 0, known.take(at)) for part, at in grouped(node_part))
        crosses = source_part != destination_part
        yield from ((part, 1, links.take(at)) for part, at in _grouped_where(~crosses, source_part))
        for way, here, there in (
            (links, source_part, destination_part),
            (links.reversed(), destination_part, source_part),
        ):
            yield from ((part, 1, (way.take(at), there[at])) for part, at in _grouped_where(crosses, here))

    def receive(key: int, messages: Iterator[Any]) -> tuple[Subgraph, float]:
        part = _assembled(list(messages), form)
        return part, faintest_score(part.diagonal, part.sources)

    parts, floor = located.keyed().shuffle_and_aggregate("split the graph", send, receive, min)
    located.release()
    return parts, floor


def _grouped_where(mask: Array, keys: Array) -> Iterator[tuple[int, Array]]:
    chosen = np.flatnonzero(mask)
    return ((key, chosen[at]) for key, at in grouped(keys[chosen]))


def _by_address(data: Dataset, edges: Blocks[Edges], count: int) -> Blocks[_Located]:
    """Without features to go by, a part is a range of addresses."""
    blocks, total, edge_keys = data.blocks, data.rows, edges.keys

    def part_of(address: Array) -> Array:
        return (address.astype(np.int64) * count // total).astype(np.int32)

    def located(key: int) -> _Located:
        address = blocks.open(key).address if key < len(blocks.keys) else np.empty(0, np.int64)
        links = edges.open(edge_keys[key]).effective() if key < len(edge_keys) else Edges.concatenate([])
        return part_of(address), links, part_of(links.source), part_of(links.destination)

    return Blocks(data.engine, range(max(len(blocks.keys), len(edge_keys))), located)


def _by_cluster(data: Dataset, edges: Blocks[Edges], count: int) -> Blocks[_Located]:
    """Two jobs. The edges, which are in their sources' blocks, visit their destinations' to learn both ends' parts."""
    starts, size = data.starts, min(_SAMPLE_ROWS_PER_PART * count, max(20 * count, int(_SAMPLE_BYTES / data.row_bytes)))
    labeled = size * min(data.labeled_rows, data.rows) // data.rows
    sample = data.sample("sample rows to cluster", labeled=labeled, unlabeled=size - labeled)
    cut = data.engine.share(Cut.fitted(sample.features, count, data.seed))
    placed = data.blocks.map(lambda rows: cut.value.parts_of(rows.features)).keep()

    def send(block: tuple[int, tuple[Edges, Array]]) -> Iterator[tuple[int, int, tuple[Edges, Array]]]:
        own_key, (links, node_part) = block
        source_part = node_part[links.source - starts[own_key]]
        for key, at in grouped(home_blocks(starts, links.destination)):
            yield key, 0, (links.take(at), source_part[at])

    def receive(key: int, messages: Iterator[tuple[Edges, Array]]) -> _Located:
        node_part, (links, source_part) = placed.open(key), _with_parts(list(messages))
        return node_part, links, source_part, node_part[links.destination - starts[key]]

    located = edges.zip(placed).keyed().shuffle("locate the edges", send, receive, placed.keys)
    placed.release()
    cut.release()
    return located


def _with_parts(pieces: list[tuple[Edges, Array]]) -> tuple[Edges, Array]:
    parts = np.concatenate([np.empty(0, np.int32), *(part for _, part in pieces)])
    return Edges.concatenate(links for links, _ in pieces), parts


def _assembled(messages: list[Any], form: Form) -> Subgraph:
    labels = NodeLabels.concatenate([message for message in messages if isinstance(message, NodeLabels)])
    address, size = labels.address, len(labels.address)
    inner = Edges.concatenate(message for message in messages if isinstance(message, Edges)).adjacency(address)
    crossing, other_part = _with_parts([message for message in messages if isinstance(message, tuple)])
    here = positions_in(address, crossing.source)
    borders, columns = {}, [inner]
    for key, at in grouped(other_part):
        borders[key] = np.unique(here[at])
        outside, column = np.unique(crossing.destination[at], return_inverse=True)
        entries = crossing.weight[at].astype(np.float64), (here[at], column)
        columns.append(sparse.csr_array(entries, shape=(size, len(outside))))
    weights = sparse.hstack(columns, format="csr")
    diagonal, sources = form.system(weights.sum(axis=1), labels.seeds)
    return Subgraph(address, weights, borders, diagonal, sources, Sweeps.of(inner, diagonal))


def sent_home(parts: Blocks[Subgraph], scores: Blocks[Array], nodes: Nodes) -> Blocks[Array]:
    """One job that puts the scores in the nodes' blocks and order."""
    starts, classes = nodes.data.starts, len(nodes.data.classes)

    def send(block: tuple[Subgraph, Array]) -> Iterator[tuple[int, int, tuple[Array, Array]]]:
        address, found = block[0].address, block[1]
        return ((key, 0, (address[at], found[at])) for key, at in grouped(home_blocks(starts, address)))

    def receive(key: int, messages: Iterator[tuple[Array, Array]]) -> Array:
        nothing = np.empty(0, np.int64), np.empty((0, classes))
        address, found = map(np.concatenate, zip(nothing, *messages, strict=True))
        ordered: Array = found[np.argsort(address)]
        return ordered

    return parts.zip(scores).shuffle("return the scores", send, receive, nodes.labels.keys)
