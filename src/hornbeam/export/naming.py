"""Generated identifiers that do not collide with the user's column names."""


def reserve_unique_name(preferred_name: str, used_names: set[str]) -> str:
    """Append underscores to `preferred_name` until it is not in `used_names`, add it to that set, and return it."""
    while preferred_name in used_names:
        preferred_name += "_"
    used_names.add(preferred_name)
    return preferred_name
