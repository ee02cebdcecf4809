"""Running Lean on the nodes of a Ray cluster, for `Engine(ray=ADDRESS)`. See `docs/cluster.md`."""
