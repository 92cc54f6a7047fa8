from typing import Any


class Key(str):
    """A configuration key. Older scripts call it: with nothing for the key, or with a value for a pair."""

    def __call__(self, *value: Any) -> Any:
        return (self, *value) if value else self
