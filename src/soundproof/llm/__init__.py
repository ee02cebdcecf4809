"""Calling a chat model."""
