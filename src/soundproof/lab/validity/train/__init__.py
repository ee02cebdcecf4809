"""Training a validity model. `run.train` does what both kinds share and calls the kind's `fit`."""
