"""scikit-learn estimators over `evodb.fit`."""

import copy
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np

from evodb import Run, Store, api  # these public names refuse Windows in one line
from evodb.arrays import Array, Floats
from evodb.audit.answers import Rows
from evodb.audit.chances import finite, softmax
from evodb.audit.lineage import Descent
from evodb.audit.models import Model
from evodb.errors import EvodbError
from evodb.floats import unmasked
from evodb.problems.table.data import from_inputs, has_text
from evodb.store.database import Location
from evodb.tables.dataset import Dataset, from_arrays

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import (
        check_consistent_length,
        check_is_fitted,
        column_or_1d,
        validate_data,
    )
except ImportError as error:
    raise ImportError("evodb.sklearn needs evodb's `sklearn` extra (scikit-learn)") from error

__all__ = ["GEPClassifier", "GEPRegressor"]

_NESTED = "settings__"
_INPUT_CHECKS = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class _Record:
    """Where a fit is recorded. It holds no connection, so that it can be pickled."""

    def __init__(self, db: Location, run_id: int) -> None:
        self.db = db if "://" in str(db) else Path(db).expanduser().absolute()
        self.run_id = run_id

    def run(self) -> Run:
        return Store(self.db).run(self.run_id)

    def lineage(self) -> Rows[Descent]:
        with Store(self.db) as store:
            return store.run(self.run_id).lineage()


class _TemporaryRecord:
    """An open file that has no name, so that nothing is left however its process ends."""

    def __init__(self, path: Path) -> None:
        self.file = path.open("rb")
        weakref.finalize(self, self.file.close)

    def _named(self, folder: str) -> _Record:
        path = Path(folder, "run.sqlite")
        self.file.seek(0)
        with path.open("wb") as copy:
            shutil.copyfileobj(self.file, copy)
        return _Record(path, 1)

    def run(self) -> Run:
        folder = tempfile.mkdtemp(prefix="evodb-")
        run = self._named(folder).run()
        weakref.finalize(run.reader, shutil.rmtree, folder, ignore_errors=True)
        return run

    def lineage(self) -> Rows[Descent]:
        with tempfile.TemporaryDirectory(prefix="evodb-") as folder:
            return self._named(folder).lineage()

    def __reduce__(self) -> tuple[type[_Summary], tuple[Rows[Descent]]]:
        # The whole history can take hundreds of megabytes, for a model of one line.
        return _Summary, (self.lineage(),)


class _Summary:
    """What a pickle keeps of a temporary record."""

    def __init__(self, lineage: Rows[Descent]) -> None:
        self._lineage = lineage

    def run(self) -> Run:
        raise _NotKept("a pickled estimator keeps only its lineage(); for the whole run, give db=")

    def lineage(self) -> Rows[Descent]:
        return self._lineage


class _NotKept(EvodbError, AttributeError):
    """Also an AttributeError, since scikit-learn probes fitted attributes with `hasattr`."""


def _rows_with_target(X: Any, y: Any, sample_weight: Any = None) -> tuple[Any, Any, Any]:
    """The rows whose target is not masked. scikit-learn itself would drop the mask."""
    if unmasked(y) is y:
        return X, y, sample_weight
    check_consistent_length(X, y, sample_weight)
    rows = [row for row, target in enumerate(y) if not np.ma.is_masked(target)]
    weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
    inputs = X.iloc[rows] if hasattr(X, "iloc") else np.asarray(unmasked(X))[rows]
    return inputs, np.array([y[row] for row in rows]), weights


class _Estimator(BaseEstimator):  # type: ignore[misc]
    model_: Model

    def __init__(
        self,
        *,
        generations: int | None = None,
        max_seconds: float | None = None,
        population: int | None = None,
        workers: int | None = None,
        random_state: Any = None,
        db: Location | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.generations = generations
        self.max_seconds = max_seconds
        self.population = population
        self.workers = workers
        self.random_state = random_state
        self.db = db
        self.settings = settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        nested = self.settings if deep and isinstance(self.settings, Mapping) else {}
        return {**super().get_params(deep), **{_NESTED + key: it for key, it in nested.items()}}

    def set_params(self, **params: Any) -> Self:
        """`settings__genes=4` changes one of the `settings`, so that a grid can search them."""
        nested = {key: params.pop(key) for key in list(params) if key.startswith(_NESTED)}
        super().set_params(**params)
        if nested:
            changed = {key.removeprefix(_NESTED): value for key, value in nested.items()}
            self.settings = {**(self.settings or {}), **changed}
        return self

    def _evolve(self, dataset: Dataset) -> Self:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        names = ("generations", "max_seconds", "population", "workers")
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        settings = {"seed": seed, "progress": False, **given, **(self.settings or {})}
        with tempfile.TemporaryDirectory(prefix="evodb-") as folder:
            path = Path(folder, "run.sqlite")
            run: Run = api.fit(dataset, dataset.columns.target, db=self.db or path, **settings)
            with run.reader.database:
                # The copy holds what it needs of the table, and no connection.
                self.model_, self.front_ = copy.copy(run.model()), run.front
            self._record = _Record(self.db, run.id) if self.db else _TemporaryRecord(path)
        self.formula_ = self.model_.formula
        return self

    def _inputs(self, X: Any) -> Floats:
        check_is_fitted(self)
        if getattr(self, "_has_text", False):
            return self.model_.inputs(validate_data(self, X, reset=False, skip_check_array=True))
        return self.model_.inputs(validate_data(self, unmasked(X), reset=False, **_INPUT_CHECKS))

    def _training_rows(self, X: Any, y: Any, weights: Any) -> Dataset:
        X, y, weights = _rows_with_target(X, y, weights)
        classify, self._has_text = is_classifier(self), has_text(X)
        if self._has_text:
            validate_data(self, X, skip_check_array=True)
            y = column_or_1d(y, warn=True)
        else:
            X, y = validate_data(self, unmasked(X), y, y_numeric=not classify, **_INPUT_CHECKS)
        if classify:
            check_classification_targets(y)
            self.classes_ = np.unique(y)
        if self._has_text:
            return from_inputs(X, y, classify, weights)
        return from_arrays(X, y, getattr(self, "feature_names_in_", None), classify, weights)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self._evolve(self._training_rows(X, y, sample_weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def run_(self) -> Run:
        """The recorded run, for any further question."""
        check_is_fitted(self)
        return self._record.run()

    def lineage(self) -> Rows[Descent]:
        """The formula's main line of descent."""
        check_is_fitted(self)
        return self._record.lineage()


class GEPRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Evolves a formula with the defaults of `evodb.fit`; `settings` holds further keywords of it.

    Once fitted it has `formula_`, `front_` (formulas that beat all shorter ones), `run_` and
    `lineage()`. Without `db` the run is in a nameless file, which goes with the estimator.
    """

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², over the rows whose target is not masked."""
        return float(super().score(*_rows_with_target(X, y, sample_weight)))

    def predict(self, X: Any) -> Array:
        inputs = self._inputs(X)
        return self.model_.predict(inputs)


class GEPClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """As `GEPRegressor`, for classes. `predict` names the likeliest. With `balanced=True`
    all classes are taken to be equally common, as they are by `formula_` and `evodb.fit`."""

    balanced = True  # for a pickle that does not say

    def __init__(
        self,
        *,
        balanced: bool = False,
        generations: int | None = None,
        max_seconds: float | None = None,
        population: int | None = None,
        workers: int | None = None,
        random_state: Any = None,
        db: Location | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(
            generations=generations,
            max_seconds=max_seconds,
            population=population,
            workers=workers,
            random_state=random_state,
            db=db,
            settings=settings,
        )
        self.balanced = balanced

    def predict(self, X: Any) -> Array:
        scores = self._scores(X)
        return np.asarray(self.classes_[scores.argmax(axis=1)])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy, over the rows whose target is not masked."""
        return float(super().score(*_rows_with_target(X, y, sample_weight)))

    def decision_function(self, X: Any) -> Floats:
        """Each class's score; for two, by how much that of `classes_[1]` leads."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> Floats:
        scores = self._scores(X)
        slope = self.model_.calibration.slope if self.balanced else 1
        return softmax(slope * scores)

    def _scores(self, X: Any) -> Floats:
        """A column for each class. All answers come from these, so that they agree."""
        inputs = self._inputs(X)
        scores = self.model_.class_scores(inputs)
        scores = finite(scores) if self.balanced else self.model_.calibration.logits(scores)
        return self._by_class(scores)

    def _by_class(self, columns: Floats) -> Floats:
        """In the order of `classes_`. One whose rows all had the weight 0 is not in the model."""
        ordered = np.full((len(columns), len(self.classes_)), -np.inf)
        ordered[:, self.classes_.searchsorted(np.array(self.model_.columns.labels))] = columns
        return ordered
