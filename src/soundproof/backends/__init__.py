"""What stands behind an engine: its checked options, the backends made from them, and their digests."""
