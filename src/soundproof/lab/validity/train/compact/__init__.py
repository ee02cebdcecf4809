"""Training the `compact` model, on a CPU."""
