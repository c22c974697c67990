"""The keywords of other libraries, and what evodb has in their place."""

from collections.abc import Collection

from evodb.errors import EvodbError, unknown

# These are of Optuna, SciPy, scikit-learn, pymoo, DEAP, PyGAD and pycma.
_THEIRS = {
    "evaluations=": "n_trials n_evals n_eval n_max_evals max_evals maxfev maxfun maxfevals "
    "max_nfev n_iter n_calls budget",
    "generations=": "n_gen n_max_gen ngen num_generations n_generations maxiter max_iter niter",
    "population=, the number of individuals": "pop_size popsize population_size sol_per_pop mu",
    "children=": "n_offsprings lambda_",
    "elites=": "keep_elitism keep_parents n_elites elitism",
    "workers=": "n_jobs n_workers num_workers processes parallel_processing",
    "seed=": "random_state random_seed rng",
    "start=, a list of solutions": "x0 init initial_population",
    "db=": "storage",
    "name=": "study_name",
    "name=, and resumes a run of that name": "load_if_exists warm_start",
    "direction=": "directions maximize minimize",
    "progress=": "show_progress_bar verbose verbosity disp verb_disp",
    "strategy=": "sampler algorithm method",
    "selection=": "parent_selection_type tournsize K_tournament",
    "operators=": "cxpb mutpb indpb mutation_probability crossover_probability mutation_type "
    "crossover_type mutation_percent_genes",
    "callback=": "callbacks on_generation",
    "stop_when=": "termination stop_criteria",
    "max_seconds=": "max_time maxtime time_limit",
    "target_fitness=": "ftarget",
    "stall=": "n_iter_no_change patience tolstagnation",
    "epsilon=, with stall=": "tol atol ftol tolfun",
    "batch=": "vectorized fitness_batch_size",
    "distinct=": "eliminate_duplicates",
    "genome=, such as evodb.Reals(n, low, high)": "bounds xl xu n_var gene_space num_genes",
    "score=": "func fun fitness_func objective_function",
}
_OURS = {name: ours for ours, names in _THEIRS.items() for name in names.split()}
# The functions take these themselves, so they are in no table of settings.
_PARAMETERS = ("db", "direction", "genome", "progress", "score")


def unknown_keyword(name: str, known: Collection[str]) -> EvodbError:
    """The error for a keyword that is misspelt, or is another library's."""
    known, ours = [*known, *_PARAMETERS], _OURS.get(name)
    if ours and ours.partition("=")[0] in known:
        return EvodbError(f"unknown keyword {name!r}; evodb has {ours}")
    if ours or any(each.startswith(f"{name}=") for each in _THEIRS):
        # Only `record` lacks some of ours, since its search is somebody else's.
        return EvodbError(f"unknown keyword {name!r}; the search is set up in your optimiser")
    return unknown("keyword", name, known)
