"""Shared genes and sparse weights: smaller, and the same when they are read."""

import numpy as np
import pytest

import evodb
from evodb.store import sharing
from evodb.store.columns import Blobs
from evodb.store.weights import listed_weights, packed_weights, unpacked_weights
from tests.support.small_runs import sql

X = np.random.default_rng(0).uniform(1, 5, (200, 4))
Y = X[:, 0] * X[:, 1] / (X[:, 2] + X[:, 3]) + np.random.default_rng(1).normal(0, 0.1, 200)


@pytest.mark.parametrize("count", [0, 2, 6, 10, 41, 48, 49, 300])
def test_weights_come_back_as_they_were(count):
    weights = np.random.default_rng(count).choice([0, 0, -1.5, 1e-300, np.nan], (20, count))
    stored = packed_weights(weights)
    np.testing.assert_array_equal(unpacked_weights(stored), weights)
    np.testing.assert_array_equal([listed_weights(bytes(it)) for it in stored.tolist()], weights)
    of_both_kinds = stored + Blobs.of_rows(weights)
    np.testing.assert_array_equal(unpacked_weights(of_both_kinds), np.vstack((weights, weights)))


def test_each_gene_is_stored_once_in_a_block_and_comes_back():
    rng, scheme = np.random.default_rng(0), sharing.GeneSharing(200, 25, 8)
    codes, constants = (rng.integers(256, size=(50, width), dtype=np.uint8) for width in (25, 8))
    picks = rng.integers(50, size=(700, 200))
    packed = np.hstack([each[picks].reshape(700, -1) for each in (codes, constants)])
    stock, ids = sharing.GeneStock(scheme), np.arange(1, 701)
    stored = stock.shared(1, packed[:400]) + stock.shared(401, packed[400:])
    blocks = 700 // scheme.block + 1
    assert stored.lengths.sum() == 700 * 400 + blocks * 50 * 33
    for rows in (ids - 1, np.array([699, 3, 3, 326, 327])):
        found = scheme.restored(ids[rows], stored.take(rows), lambda ids: stored.take(ids - 1))
        assert np.array_equal(found, packed[rows])


def test_sql_gives_whole_genomes_after_a_resume_and_a_fork(db):
    evodb.fit(X, Y, generations=4, population=30, seed=1, db=db, name="first")
    evodb.resume(db=db, generations=6)
    run = evodb.fork(db=db, run="first", at=5, generations=8)
    everyone = run.reader.genomes(range(1, run.individuals + 1))
    shown = sql(db, "select genome from individuals where run_id = ? order by id", run.id)
    assert b"".join(it for (it,) in shown) == run.reader.genome.pack(everyone).tobytes()
    [(stored,)] = sql(db, "select avg(length(genome)) from births")
    assert stored < len(shown[0][0]) * 0.6
    run.replay()


@pytest.mark.parametrize("damage", [b"", b"\xff" * 16, b"\x08\x00" * 8, b"\x0f" * 17])
def test_a_damaged_reference_is_found(damage):
    run = evodb.fit(X, Y, generations=2, population=30, seed=1)
    sql("evodb.sqlite", "update births set genome = ? where id = 40", damage)
    with pytest.raises(evodb.DamageError, match="individual 40"):
        run.replay()


def test_fit_stores_under_600_bytes_an_individual():
    def size(generations):
        run = evodb.fit(X, Y, generations=generations, seed=1, db=f"{generations}.sqlite")
        return np.array([run.reader.database.size(), run.individuals])

    added_bytes, added_individuals = size(50) - size(10)
    assert added_bytes / added_individuals < 600
