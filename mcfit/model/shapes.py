"""The built-in shapes. Each is a formula, so it has derivatives and structure like any other."""

from typing import NamedTuple


class Shape(NamedTuple):
    parameters: tuple[str, ...]  # the arguments after x
    formula: str
    description: str
    # These guide `init` alone. A config's own priors may allow any value.
    positive: tuple[str, ...] = ()  # parameters that mean nothing below zero
    mirror: tuple[str, ...] = ()  # those taken as positive because a negative one gives the same curves again
    fractions: tuple[str, ...] = ()  # those between 0 and 1


def _shape(parameters: str, formula: str, description: str, **signs: str) -> Shape:
    names = {role: tuple(text.split()) for role, text in signs.items()}
    return Shape(tuple(parameters.split()), formula, description, **names)


def _polynomial(degree: int) -> Shape:
    terms = ["c0", "c1 * x", *(f"c{power} * x^{power}" for power in range(2, degree + 1))]
    return Shape(tuple(f"c{power}" for power in range(degree + 1)), " + ".join(terms), f"degree {degree}")


_LORENTZIAN = "1 / (1 + (2 * (x - centre) / fwhm)^2)"
_EMG = "(sd / tau - (x - centre) / sd) / sqrt(2)"
_REDUCED = "2 * (x - centre) / fwhm"
# The eccentric anomaly at conjunction, where the true anomaly is π/2 - omega, and at the time x.
_AT_CONJUNCTION = "arctan2(sqrt(1 - eccentricity^2) * cos(omega), eccentricity + sin(omega))"
_ANOMALY = (
    "eccentric_anomaly((x - conjunction) * (2 * pi / period)"
    f" + ({_AT_CONJUNCTION} - eccentricity * sin({_AT_CONJUNCTION})), eccentricity)"
)

SHAPES = {
    "line": _shape("slope intercept", "slope * x + intercept", "a straight line"),
    "quadratic": _polynomial(2),
    "cubic": _polynomial(3),
    "quartic": _polynomial(4),
    "quintic": _polynomial(5),
    "exponential_decay": _shape(
        "amplitude tau", "amplitude * exp(-x / tau)", "decay with lifetime tau", positive="tau"
    ),
    "double_exponential": _shape(
        "amplitude1 tau1 amplitude2 tau2",
        "amplitude1 * exp(-x / tau1) + amplitude2 * exp(-x / tau2)",
        "the sum of two decays",
        positive="amplitude1 tau1 amplitude2 tau2",
    ),
    "stretched_exponential": _shape(
        "amplitude tau beta", "amplitude * exp(-(x / tau)^beta)", "Kohlrausch decay", positive="tau beta"
    ),
    "power_law": _shape("amplitude exponent", "amplitude * x^exponent", "a straight line on log axes"),
    "gaussian": _shape(
        "height centre sd", "height * exp(-0.5 * ((x - centre) / sd)^2)", "a Gaussian peak", positive="sd"
    ),
    "lorentzian": _shape(
        "height centre fwhm", f"height * ({_LORENTZIAN})", "a Lorentzian peak", positive="fwhm"
    ),
    "breit_wigner": _shape(
        "height centre fwhm", f"height * ({_LORENTZIAN})", "the same as lorentzian", positive="fwhm"
    ),
    "voigt": _shape(
        "height centre gaussian_sd lorentzian_fwhm",
        "height * faddeeva_real((x - centre) / (gaussian_sd * sqrt(2)), "
        "lorentzian_fwhm / (gaussian_sd * sqrt(8))) / erfcx(lorentzian_fwhm / (gaussian_sd * sqrt(8)))",
        "a Gaussian convolved with a Lorentzian",
        positive="gaussian_sd lorentzian_fwhm",
    ),
    "pseudo_voigt": _shape(
        "height centre fwhm fraction",
        f"height * (fraction * ({_LORENTZIAN}) + (1 - fraction) * exp(-log(2) * ({_REDUCED})^2))",
        "a Lorentzian (fraction of the height) plus a Gaussian of equal width",
        positive="fwhm",
        fractions="fraction",
    ),
    "skewed_gaussian": _shape(
        "amplitude centre sd skew",
        "amplitude * exp(-0.5 * ((x - centre) / sd)^2) * erfc(-skew * (x - centre) / (sd * sqrt(2)))",
        "skew-normal; amplitude is the value at the centre",
        positive="sd",
    ),
    # Each branch is the form that cannot overflow on its side of the peak.
    "exponentially_modified_gaussian": _shape(
        "area centre sd tau",
        f"area / (2 * tau) * where({_EMG} > 0, exp(-0.5 * ((x - centre) / sd)^2) * erfcx({_EMG}), "
        f"exp(0.5 * (sd / tau)^2 - (x - centre) / tau) * erfc({_EMG}))",
        "a Gaussian convolved with a decay",
        positive="sd tau",
    ),
    "fano": _shape(
        "amplitude centre fwhm q",
        f"amplitude * (q + {_REDUCED})^2 / (1 + ({_REDUCED})^2)",
        "an asymmetric resonance; amplitude is the level far from it",
        positive="fwhm",
        mirror="amplitude",
    ),
    "sine": _shape(
        "amplitude frequency phase",
        "amplitude * sin(2 * pi * frequency * x + phase)",
        "a sinusoid",
        mirror="amplitude frequency",
    ),
    "damped_sine": _shape(
        "amplitude frequency phase tau",
        "amplitude * exp(-x / tau) * sin(2 * pi * frequency * x + phase)",
        "a decaying sinusoid",
        positive="tau",
        mirror="amplitude frequency",
    ),
    "kepler_velocity": _shape(
        "amplitude period conjunction eccentricity omega",
        f"amplitude * (((1 - eccentricity^2) * cos(omega) * cos({_ANOMALY})"
        f" - sqrt(1 - eccentricity^2) * sin(omega) * sin({_ANOMALY}))"
        f" / (1 - eccentricity * cos({_ANOMALY})))",
        "a star's radial velocity from one companion",
        positive="period",
        mirror="amplitude",
        fractions="eccentricity",
    ),
    "logistic": _shape(
        "height rate midpoint", "height / (1 + exp(-rate * (x - midpoint)))", "logistic growth"
    ),
    "gompertz": _shape(
        "height rate inflection", "height * exp(-exp(-rate * (x - inflection)))", "Gompertz growth"
    ),
    "hill": _shape(
        "bottom top ec50 slope",
        "bottom + (top - bottom) / (1 + (ec50 / x)^slope)",
        "the four-parameter dose-response curve",
        positive="ec50",
        mirror="slope",
    ),
    "michaelis_menten": _shape("vmax km", "vmax * x / (km + x)", "enzyme kinetics", positive="vmax km"),
    "arrhenius": _shape(
        "prefactor activation_energy",
        "prefactor * exp(-activation_energy / (8.31446261815324 * x))",
        "x in kelvin, the energy in J/mol",
        positive="prefactor",
    ),
    "step": _shape("before after position", "where(x < position, before, after)", "one abrupt change"),
}
