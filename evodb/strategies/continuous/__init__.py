"""The phases of `cmaes` and `hybrid`. They work on points of the unit cube, and minimise."""
