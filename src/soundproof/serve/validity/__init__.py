"""A validity model over HTTP. An export carries this package, so it imports nothing that knows Lean."""
