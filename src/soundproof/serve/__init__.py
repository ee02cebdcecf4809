"""The engine over HTTP. `soundproof.serve.app.create_app` builds the application, and loads FastAPI."""

from soundproof.serve.settings import ServerLimits

__all__ = ["ServerLimits"]
