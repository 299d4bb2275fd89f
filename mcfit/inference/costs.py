"""What inference's own algebra costs for each point, in the fixed model of seconds that `Cost` uses."""

# A value that several NumPy passes handle, and one multiplication within a matrix product.
_VALUE, _PRODUCT = 2e-8, 1e-10
_SYSTEM_VALUES = 20  # the overhead of a small matrix among many


def value_seconds(values: float, products: float = 0) -> float:
    return _VALUE * values + _PRODUCT * products


def factor_seconds(size: int) -> float:
    """The cost of building, factoring and solving a square system."""
    return value_seconds(_SYSTEM_VALUES + size**2, size**3)


def product_seconds(size: int) -> float:
    """The cost of a product with a square matrix that all points share, and of summing its squares."""
    return value_seconds(0, (size + _SYSTEM_VALUES / 2) ** 2 / 2)
