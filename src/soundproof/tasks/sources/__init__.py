"""The readers behind `tasks import`, one for each format."""
