"""Numbers written to the precision that their uncertainty supports."""

import math

from mcfit.records import Estimates

MISSING = "-"

# A float64 holds no more significant digits than this.
_MAX_DIGITS = 17
# Past these, plain notation would be mostly zeros: 1230000 ± 450000, 0.00000012 ± 0.00000003.
_FEWEST_DECIMALS = -2
_MOST_DECIMALS = 7
_SMALLEST_PLAIN_EXPONENT = -3


def rounded(value: float | None, uncertainty: float | None = None) -> str:
    """Write `value` to the second significant digit of `uncertainty`, or to 6 digits without one."""
    if value is None or math.isnan(value):
        return MISSING
    if not uncertainty or not math.isfinite(uncertainty) or math.isinf(value):
        return f"{value:.6g}" if abs(value) >= 1e15 or value != int(value) else str(int(value))
    exponent = _exponent(max(abs(value), uncertainty), _MAX_DIGITS)
    decimals = min(1 - _exponent(uncertainty, 2), _MAX_DIGITS - 1 - exponent)
    if decimals >= _FEWEST_DECIMALS and (decimals <= _MOST_DECIMALS or exponent >= _SMALLEST_PLAIN_EXPONENT):
        return f"{round(float(value), decimals):z.{max(decimals, 0)}f}"
    digits = _exponent(value, _MAX_DIGITS) + decimals
    return f"{value:.{digits}e}" if value and digits >= 0 else "0"


def plus_minus(value: float | None, uncertainty: float | None) -> str:
    """Write '19.75 ± 0.27', or the value alone if it has no uncertainty."""
    if value is None or uncertainty is None:
        return rounded(value)
    return f"{rounded(value, uncertainty)} ± {rounded(uncertainty, uncertainty)}"


def rounded_estimates(estimates: Estimates) -> dict[str, str]:
    """Round a posterior's figures, each to the digits that matter where it lies."""
    mean, sd, median, lower, upper = (estimates[key] for key in ("mean", "sd", "median", "lower", "upper"))
    if median is None or lower is None or upper is None:
        return dict.fromkeys(estimates, MISSING)
    # In a skewed posterior the sd can dwarf the distance from the median to an end of the interval.
    spread = min(filter(None, [sd, 2 * abs(lower - median), 2 * abs(upper - median)]), default=None)

    def show(value: float | None, uncertainty: float | None) -> str:
        # A quantity of one sign that spans decades should not seem to be 0.
        return rounded(
            value,
            min(uncertainty, abs(value)) if value and uncertainty and lower * upper > 0 else uncertainty,
        )

    def end(value: float) -> str:
        return show(value, spread and max(spread, abs(value - median) / 10))

    return {
        "mean": show(mean, sd),
        "sd": rounded(sd, sd),
        "median": show(median, spread),
        "lower": end(lower),
        "upper": end(upper),
    }


def plus_and_minus(estimates: Estimates) -> str:
    """Write the median with the distances to the interval's ends: '19.75 +0.53 −0.52'."""
    median, lower, upper = estimates["median"], estimates["lower"], estimates["upper"]
    if median is None or lower is None or upper is None or lower == upper:
        return rounded(median)
    # The shortest interval of a skewed posterior may leave out its median.
    plus, minus = max(upper - median, 0), max(median - lower, 0)
    least = min(filter(None, [plus, minus]))
    power = rounded(max(abs(median), least), least).partition("e")[2]
    unit = 10.0 ** int(power or 0)
    value, above, below = (
        rounded(number / unit, max(least, error / 10) / unit)
        for number, error in ((median, 0), (plus, plus), (minus, minus))
    )
    return f"({value} +{above} −{below})e{power}" if power else f"{value} +{above} −{below}"


def percent(fraction: float) -> str:
    """Write a fraction as '60%' or '2.7%', with the digits to tell it from 0% and 100%."""
    nearest_end = 100 * min(fraction, 1 - fraction)
    decimals = 0 if nearest_end <= 0 else max(0, 1 - _exponent(nearest_end, 2))
    text = f"{100 * fraction:.{min(decimals, 6)}f}"
    return f"{text.rstrip('0').rstrip('.') if '.' in text else text}%"


def _exponent(value: float, digits: int) -> int:
    """Return the power of ten of `value` once rounded to `digits` significant digits."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2])
