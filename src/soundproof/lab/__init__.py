"""Measuring judges and training validity models."""
