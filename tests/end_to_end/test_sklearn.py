"""The estimators for scikit-learn."""

import gc
import os
import pickle
import tempfile
import tracemalloc
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pytest
from joblib.externals.loky import get_reusable_executor
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import evodb
from evodb.sklearn import GEPClassifier, GEPRegressor
from tests.support.forked import Forked

X = pd.DataFrame(np.random.default_rng(0).uniform(1, 5, (120, 2)), columns=["mass", "flow rate"])
Y = X["mass"] * X["flow rate"] + np.random.default_rng(1).normal(0, 0.01, 120)
SMALL = {"generations": 10, "population": 60, "random_state": 1}


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


@pytest.mark.parametrize("kind", [GEPRegressor, GEPClassifier])
def test_scikit_learns_own_checks(kind):
    estimator = kind(generations=1, population=60, db="shared.sqlite")
    random = {"check_sample_weight_equivalence_on_dense_data": "the search draws rows at random"}
    check_estimator(estimator, on_skip=None, expected_failed_checks=random)


def test_a_regressor_is_evodb_fit():
    estimator = GEPRegressor(**SMALL, settings={"genes": 2}).fit(X, Y)
    run = evodb.fit(X, Y, generations=10, population=60, seed=1, genes=2)
    assert str(estimator.formula_) == str(run.best.formula)
    assert "`flow rate`" in str(estimator.formula_)
    assert np.array_equal(estimator.predict(X), run.predict(X))
    assert estimator.score(X, Y) > 0.999
    assert [each.id for each in estimator.front_] == [each.id for each in run.front]
    assert estimator.run_.settings["genome"]["genes"] == 2


@pytest.mark.parametrize(
    ("rare", "common"), [("high", "low"), ("yes", "no"), (7, 3), (False, True)]
)
def test_a_classifier_returns_the_labels_it_was_given(rare, common):
    labels = np.where(Y > 14, rare, common)
    estimator = GEPClassifier(**SMALL).fit(X, labels)
    predicted, margins = estimator.predict(X), estimator.decision_function(X)
    assert predicted.dtype == labels.dtype
    assert (predicted == labels).mean() > 0.8
    assert np.array_equal(predicted, estimator.classes_[(margins > 0) * 1])
    assert roc_auc_score(labels, margins) > 0.95


@pytest.mark.parametrize("limits", [[1.2], [-1.2, 1.2]])
def test_a_classifier_predicts_the_class_that_it_finds_likeliest(limits):
    x, noise = np.random.default_rng(0).normal(size=(2, 300, 1))
    labels = np.digitize(x + noise, limits).ravel()
    estimator = GEPClassifier(**SMALL).fit(x, labels)
    accuracies = []
    for balanced in (False, True):
        predicted = estimator.set_params(balanced=balanced).predict(x)
        assert np.array_equal(predicted, estimator.predict_proba(x).argmax(axis=1))
        accuracies.append(estimator.score(x, labels))
    assert np.array_equal(predicted, estimator.run_.predict(x)) and accuracies[0] > accuracies[1]


def test_three_classes_have_probabilities_in_the_order_of_their_labels():
    labels = np.array(["small", "Middle", "large"])[np.digitize(Y, [6, 12])]
    estimator = pickle.loads(pickle.dumps(GEPClassifier(**SMALL).fit(X, labels)))
    chances = estimator.predict_proba(X)
    assert estimator.score(X, labels) > 0.85
    assert chances.sum(axis=1) == pytest.approx(1)
    assert (estimator.classes_[chances.argmax(axis=1)] == labels).mean() > 0.85
    scores = estimator.decision_function(X)
    assert np.array_equal(estimator.classes_[scores.argmax(axis=1)], estimator.predict(X))


def test_gaps_and_text_columns_are_taken_as_fit_takes_them():
    frame = X.assign(kind=np.resize(["wet", "dry", None], 120))
    frame.loc[5, "mass"] = np.nan
    target = Y + 9 * (frame["kind"] == "wet")
    estimator = GEPRegressor(**SMALL).fit(frame, target)
    run = evodb.fit(frame.assign(y=target), "y", generations=10, population=60, seed=1)
    assert "kind=wet" in str(estimator.formula_)
    assert np.array_equal(estimator.predict(frame), run.predict(frame))


def test_rows_of_weight_zero_do_not_count():
    is_wrong = np.arange(120) % 3 == 0
    estimator = GEPRegressor(**SMALL).fit(X, Y + 50 * is_wrong, sample_weight=1 - is_wrong)
    assert estimator.score(X, Y) > 0.999


def test_a_grid_can_search_the_settings():
    given = {"genes": 2}
    grid = {"settings__max_nodes": [1, 9]}
    search = GridSearchCV(GEPRegressor(**SMALL, settings=given), grid, cv=2).fit(X, Y)
    assert search.best_estimator_.settings == {"genes": 2, "max_nodes": 9}
    assert given == {"genes": 2}


def test_the_temporary_file_goes_with_its_last_user(temporary, tmp_path):
    estimator = GEPRegressor(**SMALL).fit(X, Y).fit(X, Y)
    assert not list(temporary.iterdir())
    run = estimator.run_
    del estimator
    assert len(run.history()) == 11
    del run
    gc.collect()
    assert list(tmp_path.rglob("*")) == [temporary]


@pytest.mark.parametrize("place", [None, "runs.sqlite"])
def test_a_pickle_predicts_and_gives_its_lineage_in_another_process(temporary, place):
    def answers(estimator):
        lineage = [(step.id, str(step.formula)) for step in estimator.lineage()]
        return lineage, estimator.predict(X).tolist()

    def load_and_check():
        os.chdir(temporary)
        estimator, expected = theirs.recv()
        assert answers(estimator) == expected

    theirs, ours = get_context("fork").Pipe(duplex=False)
    with Forked(load_and_check) as other:  # before the fit, so that it inherits nothing of it
        estimator = GEPRegressor(**SMALL, db=place).fit(X, Y)
        assert estimator.lineage()[0].origin == "drawn"
        pickled = pickle.dumps((estimator, answers(estimator)))
        del estimator
        ours.send_bytes(pickled)
        assert other.finish() == (0, "")
    assert not list(temporary.iterdir())


def test_only_a_db_keeps_the_whole_run_through_a_pickle():
    kept = pickle.loads(pickle.dumps(GEPRegressor(**SMALL, db="runs.sqlite").fit(X, Y)))
    assert kept.run_.generations == 10
    with pytest.raises(evodb.EvodbError, match="give db="):
        pickle.loads(pickle.dumps(GEPRegressor(**SMALL).fit(X, Y))).run_  # noqa: B018
    with pytest.raises(NotFittedError):
        clone(kept).lineage()


def test_a_fitted_estimator_holds_no_history_in_memory():
    estimator = GEPRegressor(generations=1, population=200, random_state=1).fit(X, Y)
    tracemalloc.start()
    estimator.set_params(generations=15).fit(X, Y)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < estimator.run_.reader.database.size() / 5


@pytest.mark.thorough
def test_parallel_grid_searches_share_a_db_or_leave_nothing(temporary):
    def search():
        pipeline = make_pipeline(StandardScaler(), GEPRegressor(**SMALL))
        grid = {"gepregressor__db": ["shared.sqlite", None]}
        found = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X, Y)
        get_reusable_executor(reuse=True).shutdown()
        assert found.cv_results_["mean_test_score"].min() > 0.99
        assert found.best_estimator_[-1].lineage()

    with Forked(search) as program:  # or joblib would leave helpers in this process
        exit_code, said = program.finish()
    assert exit_code == 0, said
    with evodb.open("shared.sqlite") as store:
        # Two folds and the refit: the candidates tie, and the first wins.
        assert [run.status for run in store.runs()] == ["finished"] * 3
    assert not list(temporary.iterdir())
