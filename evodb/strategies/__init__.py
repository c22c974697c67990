"""Who is born, and who stays. Each strategy is one file; see `base.Strategy`."""
