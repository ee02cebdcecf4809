"""A model as a folder that serves itself, without Soundproof or Lean."""

from soundproof.lab.validity.export.write import export_model

__all__ = ["export_model"]
