"""How well a formula does on its table, and how well it should do on new rows."""

from functools import cached_property
from typing import Any

from evodb.audit import uncertainty
from evodb.audit.answers import Rows, as_json
from evodb.audit.individuals import Individual
from evodb.audit.models import Model
from evodb.audit.uncertainty import FittedConstant
from evodb.errors import require
from evodb.store.reader import Reader
from evodb.tables.dataset import Dataset

Scores = dict[str, float]  # by the name of a metric


class Assessment:
    """One model and one reading of the table serve all its questions."""

    def __init__(self, reader: Reader, individual: Individual) -> None:
        self.model = Model(reader, individual)

    @cached_property
    def tables(self) -> dict[str, Dataset]:
        """The "train" rows and, if some were held out, the "test" rows."""
        return {part: rows for part in ("train", "test") if (rows := self.model.table(part))}

    @property
    def noise(self) -> str:
        return "multiplicative" if self.model.is_relative else "additive"

    def scores(self) -> dict[str, Scores]:
        return {
            part: self.model.scores(rows.inputs, rows.target, rows.weights)
            for part, rows in self.tables.items()
        }

    def expected_scores(self) -> Scores:
        return uncertainty.expected_scores(self.model, self.tables["train"])

    def estimates(self) -> dict[str, Scores]:
        """The expected scores of the "formula" and, if one suits the table, of a linear model."""
        estimates = {"formula": self.expected_scores()}
        if linear := uncertainty.linear_scores(self.model, self.tables["train"]):
            name, scores = linear
            estimates[name] = scores
        return estimates

    def constants(self) -> Rows[FittedConstant]:
        require(not self.model.columns.labels, "standard errors are for a target of numbers")
        return Rows(uncertainty.constants(self.model, self.tables["train"]), FittedConstant)

    def worst_row(self) -> tuple[float, float, int]:
        table = self.tables["train"]
        return *uncertainty.worst_row(self.model, table), len(table.target)

    def as_json(self) -> dict[str, Any]:
        found: dict[str, Any] = {"scores": self.scores(), "estimates": self.estimates()}
        if not self.model.columns.labels:
            found |= {"noise": self.noise, "constants": self.constants()}
        return dict(as_json(found))
