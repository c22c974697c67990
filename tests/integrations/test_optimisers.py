"""The real SciPy, pycma and Optuna, which need no adapter."""

import cma
import optuna
import pytest
from scipy import optimize

import evodb
from tests.integrations.scripts import calls_made, check_rerun, count, cut_after

BOUNDS = [(-2, 2)] * 3
QUIET = {"seed": 1, "verbose": -9, "maxiter": 8}


def valley(x):
    count()
    return optimize.rosen(x)


def evolution(function, _):
    found = optimize.differential_evolution(function, BOUNDS, popsize=4, maxiter=4, seed=1)
    return found.x.tolist(), found.fun, found.nfev


def deferred_evolution(function, mapper):
    found = optimize.differential_evolution(
        function, BOUNDS, popsize=4, maxiter=4, seed=1, workers=mapper, updating="deferred"
    )
    return found.x.tolist(), found.fun, found.nfev


def simplex(function, _):
    found = optimize.minimize(function, [3, 0, 0], method="Nelder-Mead", options={"maxfev": 120})
    return found.x.tolist(), found.fun


def fmin2(function, _):
    best, strategy = cma.fmin2(function, [0, 0, 0], 1.5, dict(QUIET))
    return best.tolist(), strategy.result.fbest


def ask_and_tell(function, mapper):
    strategy = cma.CMAEvolutionStrategy([0, 0, 0], 1.5, dict(QUIET))
    while not strategy.stop():
        points = strategy.ask()
        strategy.tell(points, list(mapper(function, points)))
    return strategy.result.xbest.tolist(), strategy.sigma


def record(**settings):
    return evodb.record(valley, evodb.Reals(3, -2, 2), direction="minimize", name="a", **settings)


@pytest.mark.parametrize("script", [evolution, deferred_evolution, simplex, fmin2, ask_and_tell])
def test_a_script_ends_as_it_would_have(script):
    def recorded():
        with record() as objective:
            result = script(objective, objective.map)
        return result, objective.run

    run = check_rerun(lambda: script(valley, map), recorded)
    assert run.origin() and not run.operators()


@pytest.mark.parametrize(("script", "size"), [(deferred_evolution, 12), (ask_and_tell, 7)])
def test_a_population_is_a_generation_on_the_workers(script, size):
    with record(workers=2) as objective:
        result = script(objective, objective.map)
    assert result == script(valley, map)
    assert [row["births"] for row in objective.run.history()][:4] == [size] * 4


def test_further_arguments_are_refused_with_advice():
    with record() as objective, pytest.raises(evodb.EvodbError, match=r"functools\.partial"):
        optimize.minimize(objective, [0, 0, 0], args=(2,))


def test_an_interrupt_advises_a_rerun(caplog):
    with cut_after(3), record() as objective:
        simplex(objective, map)
    assert "run the script again with name='a'" in caplog.text and objective.run.best


SPACE = evodb.Mixed(
    {
        "model": evodb.Choice(["line", "tree"]),
        "rate": evodb.Real(1e-3, 1, log=True),
        "depth": evodb.Integer(1, 9, when={"model": "tree"}),
    }
)


def loss(parameters):
    count()
    if parameters["rate"] > 0.3:
        raise optuna.TrialPruned
    return parameters["rate"] + abs(parameters.get("depth", 3) - 5)


def tuned(function):
    def run_trial(trial):
        trial.suggest_float("rate", 1e-3, 1, log=True)
        if trial.suggest_categorical("model", ["line", "tree"]) == "tree":
            trial.suggest_int("depth", 1, 9)
        return function(trial.params)

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=1))
    study.optimize(run_trial, n_trials=20)
    return [(each.params, each.value, each.state.name) for each in study.trials]


def tuned_on_record(**settings):
    with evodb.record(loss, SPACE, direction="minimize", name="a", **settings) as objective:
        trials = tuned(objective)
    return trials, objective.run


def test_optuna_with_conditions_and_pruned_trials_ends_as_it_would_have():
    expected = tuned(loss)
    assert {state for *_, state in expected} == {"COMPLETE", "PRUNED"}
    with cut_after(20 + 12):
        tuned_on_record()
    trials, run = tuned_on_record()
    assert trials == expected
    assert calls_made() - 20 == run.individuals == 20
    assert run.best.fitness == min(value for _, value, _ in expected if value)
    assert "depth" in run.report().read_text()
    run.replay()


def test_optuna_may_prune_a_trial_in_a_worker():
    trials, run = tuned_on_record(workers=2)
    assert trials == tuned(loss)
    assert run.best.fitness == min(value for _, value, _ in trials if value)
    run.replay()
