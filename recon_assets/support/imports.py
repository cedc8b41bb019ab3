"""Keeps Arrow from importing pandas, which takes longer than loading Arrow itself."""

import sys


class _WithoutPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def load_arrow_without_pandas() -> None:
    """Hide pandas while Arrow makes its first array, which is when it looks for it.

    Arrow still imports pandas for a driver that asks for a frame. Only the command may call this,
    since in a user's process Arrow would no longer recognise their Series.
    """
    import pyarrow as pa

    sys.meta_path.insert(0, finder := _WithoutPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)
