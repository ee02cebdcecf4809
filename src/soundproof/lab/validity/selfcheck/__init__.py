"""Tests an export as the public task would: its provenance, its code, its start and its speed."""
