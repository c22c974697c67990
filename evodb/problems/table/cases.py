"""The rows of a table as the interpreter wants them."""

import numpy as np

from evodb.arrays import Floats, Ints
from evodb.gep import opcodes as op
from evodb.gep.graph import Graph
from evodb.gep.interpreter import Interpreter


class Cases:
    """The columns are the inputs, then the `scales` if errors are `relative`, and last the target.

    An error is multiplied by its row's scale. The scales' squares have the mean 1.
    """

    def __init__(
        self, inputs: Floats, target: Floats, balanced: bool, relative: bool, threads: int
    ) -> None:
        self.balanced, self.relative, self._inputs = balanced, relative, inputs.shape[1]
        scales = np.abs(target).min() / np.abs(target) if relative else np.ones(len(target))
        scales /= np.sqrt(np.mean(scales**2))
        columns = np.vstack((inputs.T, scales, target) if relative else (inputs.T, target))
        groups = [(len(target), 1 / len(target))]
        if balanced:
            columns = columns[:, target.argsort(kind="stable")]
            counts = (int((target == label).sum()) for label in (0, 1))
            groups = [(count, 0.5 / count) for count in counts if count]
        elif relative:  # sums are shifted by the first row, which must not dwarf the heavy ones
            columns = columns[:, np.abs(target).argsort(kind="stable")]
        self.interpreter = Interpreter(columns, groups, threads)
        self.target: Floats = self.interpreter.columns[-1]
        self.scales: Floats = self.interpreter.columns[-2] if relative else scales
        self.lows, self.highs = columns.min(axis=1), columns.max(axis=1)
        self.variance = float(target.var())
        if relative:
            centre = np.mean(scales**2 * target)
            self.variance = float(np.mean((scales * (target - centre)) ** 2))

    def sample(self, rows: int) -> "Cases":
        """At most this many rows, evenly spread."""
        columns = self.interpreter.columns
        columns = columns[:, np.unique(np.linspace(0, columns.shape[1] - 1, rows).astype(np.int64))]
        return Cases(columns[: self._inputs].T, columns[-1], self.balanced, self.relative, 1)

    def target_nodes(self, graph: Graph, count: int) -> Ints:
        return graph.add(op.LOAD, literal=np.array([len(self.lows) - 1])).repeat(count)

    def weighted(self, graph: Graph, nodes: Ints) -> Ints:
        """Each node times the scales."""
        if not self.relative:
            return nodes
        return graph.add(op.MULTIPLY, nodes, graph.add(op.LOAD, literal=np.array([self._inputs])))

    def widened(self, margin: float) -> tuple[Floats, Floats]:
        """Each column's range, and that share of it on each side. A column keeps its sign."""
        lows, highs, more = self.lows, self.highs, margin * (self.highs - self.lows)
        floor = np.where(lows >= 0, lows / (1 + margin), -np.inf)
        ceiling = np.where(highs <= 0, highs / (1 + margin), np.inf)
        return np.maximum(lows - more, floor), np.minimum(highs + more, ceiling)
