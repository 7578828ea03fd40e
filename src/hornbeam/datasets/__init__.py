"""The tables that people learn decision trees from.

Tennis is from Quinlan, "Induction of decision trees" (1986) and *C4.5* (1993). Watermelon is from
Zhou Zhihua, *Machine Learning* (2016), chapter 4.
"""

from importlib import resources
from typing import Any

__all__ = ["load_tennis", "load_watermelon"]

_TENNIS = {"classic": "tennis", "numeric": "tennis_numeric", "missing": "tennis_missing", "coded": "tennis_coded"}
_WATERMELON = {
    "classic": "watermelon2",
    "numeric": "watermelon3",
    "missing": "watermelon2_missing",
    "chinese": "watermelon3_zh",
}
NAMES = (*_TENNIS.values(), *_WATERMELON.values())


def read_csv_bytes(name: str) -> bytes:
    return resources.files(__name__).joinpath(f"{name}.csv").read_bytes()


def _load(variants: dict[str, str], variant: str, as_pandas: bool) -> tuple[Any, Any]:
    import polars as pl

    if variant not in variants:
        raise ValueError(f"variant must be one of {', '.join(map(repr, variants))}, not {variant!r}")
    table = pl.read_csv(read_csv_bytes(variants[variant]))
    target = table.columns[-1]
    if as_pandas:
        import pandas as pd

        frame = pd.DataFrame(table.to_dict(as_series=False))
        return frame.drop(columns=target), frame[target]
    return table.drop(target), table[target]


def load_tennis(variant: str = "classic", *, as_pandas: bool = False) -> tuple[Any, Any]:
    """Fourteen days of weather, and whether they suit tennis, as `(X, y)`.

    Args:
        variant: `"classic"` (all categories), `"numeric"` (temperature and humidity as numbers),
            `"missing"` (the same with one missing value) or `"coded"` (categories coded as numbers).
        as_pandas: Return pandas objects in place of Polars ones.

    Examples:
        >>> X, y = load_tennis()
        >>> X.columns, y.name
        (['outlook', 'temperature', 'humidity', 'wind'], 'play')
    """
    return _load(_TENNIS, variant, as_pandas)


def load_watermelon(variant: str = "classic", *, as_pandas: bool = False) -> tuple[Any, Any]:
    """Seventeen watermelons, and whether they are ripe, as `(X, y)`.

    Args:
        variant: `"classic"` (the book's set 2.0), `"missing"` (2.0 with missing values), `"numeric"` (3.0, which
            adds density and sugar) or `"chinese"` (3.0 in the book's own words).
        as_pandas: Return pandas objects in place of Polars ones.

    Examples:
        >>> X, y = load_watermelon("numeric")
        >>> X.shape
        (17, 8)
    """
    return _load(_WATERMELON, variant, as_pandas)
