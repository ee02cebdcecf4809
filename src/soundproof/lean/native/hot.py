def is_hot(module: str, *, has_tactics: bool) -> bool:
    return has_tactics
