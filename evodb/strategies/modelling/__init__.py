"""The models and the candidates of the strategy `surrogate`."""
