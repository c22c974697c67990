"""The rows of a table as the interpreter wants them."""

import numpy as np

from evodb.arrays import Floats, Ints
from evodb.gep import opcodes as op
from evodb.gep.graph import Graph
from evodb.gep.interpreter import Interpreter


class Cases:
    """The columns are the inputs, then any `scales`, and last the target.

    An error is multiplied by its row's scale. The scales' squares have the mean 1. Where the
    classes are `balanced`, that holds within each, and each has an equal share of every sum.
    """

    def __init__(
        self, inputs: Floats, target: Floats, scales: Floats | None, balanced: bool, threads: int
    ) -> None:
        self.balanced, self.is_scaled = balanced, scales is not None
        self.input_count = inputs.shape[1]
        self.order: Ints | slice = slice(None)  # the table's row in each place
        counts = [len(target)]
        if balanced:
            self.order = target.argsort(kind="stable")
            counts = np.unique(target, return_counts=True)[1].tolist()
        elif scales is not None:  # sums are shifted by the first row, which must be a heavy one
            self.order = (-scales).argsort(kind="stable")
        columns = np.vstack((inputs.T, target) if scales is None else (inputs.T, scales, target))
        columns = columns[:, self.order]
        if scales is not None:
            for part in np.split(columns[-2], np.cumsum(counts)[:-1]):
                part /= part.max()
                part /= np.sqrt(np.mean(part**2))
        groups = [(count, 1 / len(counts) / count) for count in counts]
        self.interpreter = Interpreter(columns, groups, threads)
        self.target: Floats = self.interpreter.columns[-1]
        self.scales: Floats = np.ones(len(target))
        self.lows, self.highs = columns.min(axis=1), columns.max(axis=1)
        self.variance = float(target.var())
        if scales is not None:
            self.scales = self.interpreter.columns[-2]
            centre = np.mean(self.scales**2 * self.target)
            self.variance = float(np.mean((self.scales * (self.target - centre)) ** 2))

    @property
    def inputs(self) -> Floats:
        """A row for each input."""
        return self.interpreter.columns[: self.input_count]

    def sample(self, rows: int) -> Cases:
        """At most this many rows, evenly spread."""
        kept = np.unique(np.linspace(0, len(self.target) - 1, rows).astype(np.int64))
        scales = self.scales[kept] if self.is_scaled else None
        return Cases(self.inputs[:, kept].T, self.target[kept], scales, self.balanced, 1)

    def column_nodes(self, graph: Graph, column: int, count: int) -> Ints:
        return graph.add(op.LOAD, literal=np.array([column % len(self.lows)])).repeat(count)

    def target_nodes(self, graph: Graph, count: int) -> Ints:
        return self.column_nodes(graph, -1, count)

    def weighted(self, graph: Graph, nodes: Ints) -> Ints:
        """Each node times the scales."""
        if not self.is_scaled:
            return nodes
        return graph.add(op.MULTIPLY, nodes, self.column_nodes(graph, -2, 1))

    def mean_products(self, graph: Graph, left: Ints, right: Ints) -> Floats:
        dots = graph.add(op.DOT, self.weighted(graph, left), self.weighted(graph, right))
        return self.interpreter.sums(graph, dots)[0]

    def widened(self, margin: float) -> tuple[Floats, Floats]:
        """Each column's range, and that share of it on each side. A column keeps its sign."""
        lows, highs, more = self.lows, self.highs, margin * (self.highs - self.lows)
        floor = np.where(lows >= 0, lows / (1 + margin), -np.inf)
        ceiling = np.where(highs <= 0, highs / (1 + margin), np.inf)
        return np.maximum(lows - more, floor), np.minimum(highs + more, ceiling)
