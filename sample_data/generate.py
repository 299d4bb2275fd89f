"""Simulate the sample data. `python sample_data/generate.py [FOLDER]` writes the files again.

Each function takes the true values, which the tests hold the fits against, and returns the columns.
"""

import csv
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

# RandomState, unlike Generator, promises the same numbers in every version of NumPy.
from numpy.random import RandomState

Columns = dict[str, np.ndarray]

TRUTHS = {
    "decay": {"A": 0.03, "tau": 20.0, "sigma": 0.002},
    "resonance": {"height": 38.0, "mass": 782.7, "width": 8.7, "level": 60.0, "slope": -0.006},
    "lifetime": {"tau": 2.197, "background": 0.08},
    "dose_response": {"bottom": 6.0, "top": 98.0, "ec50": 42.0, "slope": 1.2, "sigma": 3.5},
    "spectrum": {
        "offset": 120.0,
        "tilt": 0.04,
        "height_d": 850.0,
        "centre_d": 1348.0,
        "fwhm_d": 46.0,
        "height_g": 1400.0,
        "centre_g": 1583.0,
        "fwhm_g": 24.0,
        "height_shoulder": 310.0,
        "centre_shoulder": 1619.0,
        "fwhm_shoulder": 15.0,
        "sigma": 25.0,
    },
    "inhibition": {"vmax": 12.0, "km": 35.0, "ki": 4.0, "scatter": 0.05},
    "pendulum": {"length": 0.75, "release": 2.4, "sigma": 0.03},
    "bleaching": {"mu": 3.4, "spread": 0.25, "sigma": 0.02},
    "plate": {"capacity": 1.1, "rate": 0.75, "midpoint": 7.0, "sigma": 0.015},
    "reactions": {"k_on": 120.0, "k_off": 25.0, "k_cat": 0.05, "sigma": 0.012},
    "dosing": {"absorption": 1.1, "volume": 35.0, "scatter": 0.08},
    "epidemic": {"beta": 0.4, "contacts": 0.45, "infectious_days": 5.0, "first_cases": 6.0, "phi": 25.0},
}
# Of the samples that only the manual's worked pages use.
MANUAL_TRUTHS = {
    "fluorescence": {"A1": 6.0, "tau1": 0.8, "A2": 2.0, "tau2": 3.2, "shift": 0.02, "background": 3.0},
    "impedance": {"Rs": 25.0, "Rp": 800.0, "Q": 4e-6, "n": 0.88, "share": 0.01},
    "orbit": {"K": 30.0, "P": 23.4, "periastron": 98.0, "e": 0.3, "omega": 0.9, "jitter": 2.0},
    "wide_bins": {"height": 900.0, "centre": 21.3, "fwhm": 1.5, "level": 20.0},
    "seedlings": {"sd_start": 3.0, "sd_growth": 0.4, "rho": 0.7, "sigma": 0.5},
}


def combinations(slow: object, fast: object) -> list[np.ndarray]:
    return [axis.ravel() for axis in np.meshgrid(slow, fast, indexing="ij")]


def decay(A: float, tau: float, sigma: float) -> Columns:
    """The textbook example, with the seed that its published figures come from."""
    t = np.linspace(0, 100, 1000)
    return {"t": t, "y": A * np.exp(-t / tau) + RandomState(6041510).normal(0, sigma, t.size)}


def lorentzian(x: np.ndarray, height: float, centre: float, fwhm: float) -> np.ndarray:
    return height / (1 + (2 * (x - centre) / fwhm) ** 2)


def resonance(height: float, mass: float, width: float, level: float, slope: float) -> Columns:
    energy = np.arange(730.5, 840)
    expected = lorentzian(energy, height, mass, width) + level * np.exp(slope * (energy - 785))
    return {"energy": energy, "counts": RandomState(1).poisson(expected)}


def lifetime(tau: float, background: float) -> Columns:
    """Decays and accidental coincidences, seen only between 0.5 and 20 microseconds."""
    random, events = RandomState(2), 1500
    decays = 0.5 - tau * np.log1p(random.uniform(size=events) * np.expm1(-19.5 / tau))
    accidentals = random.uniform(0.5, 20, events)
    return {"t": np.where(random.uniform(size=events) < background, accidentals, decays)}


def dose_response(bottom: float, top: float, ec50: float, slope: float, sigma: float) -> Columns:
    dose = np.repeat(10_000 / 3.0 ** np.arange(11, -1, -1), 3)
    response = bottom + (top - bottom) / (1 + (ec50 / dose) ** slope)
    return {"dose": dose, "response": RandomState(3).normal(response, sigma)}


def spectrum(offset: float, tilt: float, sigma: float, **peaks: float) -> Columns:
    shift = np.arange(1150.0, 1800, 2)
    intensity = offset + tilt * (shift - 1500)
    for band in ("d", "g", "shoulder"):
        intensity += lorentzian(shift, *(peaks[f"{name}_{band}"] for name in ("height", "centre", "fwhm")))
    return {"shift": shift, "intensity": RandomState(4).normal(intensity, sigma)}


def inhibition(vmax: float, km: float, ki: float, scatter: float) -> Columns:
    inhibitor, substrate = combinations([0, 3, 10, 30], 5 * 2.0 ** np.arange(8))
    rate = vmax * substrate / (km * (1 + inhibitor / ki) + substrate)
    measured = RandomState(5).lognormal(np.log(rate), scatter)
    return {"inhibitor": inhibitor, "substrate": substrate, "rate": measured}


def pendulum(length: float, release: float, sigma: float) -> Columns:
    """Integrated numerically, so that it checks the closed form in configs/pendulum.py."""

    def motion(state: np.ndarray, _time: float) -> list[float]:
        return [state[1], -9.81 / length * np.sin(state[0])]

    t = np.arange(120) / 20
    angle = solved(motion, [release, 0], t)[0]
    return {"t": t, "angle": RandomState(6).normal(angle, sigma)}


def bleaching(mu: float, spread: float, sigma: float) -> Columns:
    random = RandomState(7)
    cell, t = combinations(np.arange(8), np.arange(5, 95, 5))
    tau = random.lognormal(mu, spread, 8)
    labels = np.array([f"cell {index + 1}" for index in cell])
    return {"cell": labels, "t": t, "brightness": random.normal(np.exp(-t / tau[cell]), sigma)}


def slowing(dose: np.ndarray) -> np.ndarray:
    return 1 + dose / 5


def plate(capacity: float, rate: float, midpoint: float, sigma: float) -> Columns:
    """Three replicate wells at each of four doses of an antibiotic, which slows their growth."""
    well, hours = combinations(np.arange(12), np.arange(0, 24.5, 0.5))
    dose = np.array([0, 1, 2, 4])[well // 3]
    od = capacity / (1 + np.exp(-rate * (hours / slowing(dose) - midpoint)))
    labels = np.array([f"{'ABCD'[index // 3]}{index % 3 + 1}" for index in well])
    return {"well": labels, "dose": dose, "hours": hours, "od": RandomState(8).normal(od, sigma)}


def reader() -> tuple[Columns, Columns]:
    """Wells side by side, as a plate reader saves them, and their map. The medium darkens with time."""
    hours, random = np.arange(0, 6.5, 0.5), RandomState(9)
    wells = [f"{row}{column}" for row in "ABC" for column in range(1, 5)]
    strains = np.repeat(["blank", "wild", "mutant"], 4)
    growth = {"blank": 0, "wild": 0.02 * np.exp(0.5 * hours), "mutant": 0.02 * np.exp(0.35 * hours)}
    readings = {
        well: random.normal(0.09 + 0.004 * hours + growth[strain], 0.002).round(4)
        for well, strain in zip(wells, strains, strict=True)
    }
    return {"hours": hours, **readings}, {"well": np.array(wells), "strain": strains}


def solved(rates: Callable, initial: list[float], times: np.ndarray) -> np.ndarray:
    """Return (state, time) values from SciPy, so that the samples check mcfit's own solvers."""
    from scipy.integrate import odeint

    return odeint(rates, initial, [0, *times], rtol=1e-11, atol=1e-11, mxstep=100_000)[1:].T


def reactions(k_on: float, k_off: float, k_cat: float, sigma: float) -> Columns:
    def rates(state: np.ndarray, _time: float) -> list[float]:
        binding = k_on * state[0] * state[1] - k_off * state[2]
        return [-binding, -binding, binding - k_cat * state[2], k_cat * state[2]]

    t = np.logspace(-3, 2.5, 23)
    free, _, bound, product = RandomState(9).normal(solved(rates, [1, 0.8, 0, 0], t), sigma)
    return {"t": t, "free": free, "bound": bound, "product": product}


def dosing(absorption: float, volume: float, scatter: float) -> Columns:
    """Each dose adds a curve of closed form."""
    random, rows = RandomState(10), []
    for patient, (dose, interval) in zip("ABCD", [(200, 12), (400, 24), (100, 8), (300, 12)], strict=True):
        elimination, doses = random.lognormal(np.log(4), 0.3) / volume, np.arange(0, 48, interval)
        rows += [(patient, hours, dose, np.nan) for hours in doses]
        for hours in [0.5, 1, 2, 4, 7, 11, 23, 26, 30, 35, 42, 47]:
            since = hours - doses[doses < hours]
            shape = (np.exp(-elimination * since) - np.exp(-absorption * since)).sum()
            level = dose / volume * absorption / (absorption - elimination) * shape
            rows.append((patient, hours, np.nan, random.lognormal(np.log(level), scatter)))
    columns = zip(*sorted(rows, key=lambda row: row[:2]), strict=True)
    return dict(zip(["patient", "hours", "dose", "level"], map(np.array, columns), strict=True))


def epidemic(beta: float, contacts: float, infectious_days: float, first_cases: float, phi: float) -> Columns:
    def rates(state: np.ndarray, day: float) -> list[float]:
        infections = beta * (1 if day < 35 else contacts) * state[0] * state[1] / 50_000
        return [-infections, infections - state[1] / infectious_days]

    days = np.arange(91)
    expected = -np.diff(solved(rates, [50_000 - first_cases, first_cases], days)[0])
    return {"day": days[1:], "cases": RandomState(11).negative_binomial(phi, phi / (phi + expected))}


def fluorescence(A1: float, tau1: float, A2: float, tau2: float, shift: float, background: float) -> Columns:
    random, t = RandomState(21), np.arange(400) * 0.05
    prompt = random.poisson(4000 * np.exp(-0.5 * ((t - 2) / 0.15) ** 2))
    since = np.arange(0.001, 20, 0.002)
    decay = A1 * np.exp(-since / tau1) + A2 * np.exp(-since / tau2)
    expected = 0.002 * np.interp(t[:, None] - shift - since, t, prompt) @ decay + background
    return {"t": t, "counts": random.poisson(expected), "prompt": prompt}


def impedance(Rs: float, Rp: float, Q: float, n: float, share: float) -> Columns:
    f = np.logspace(-1, 5, 49)
    z = Rs + 1 / (1 / Rp + Q * (2j * np.pi * f) ** n)
    real, imaginary = RandomState(22).normal([z.real, z.imag], share * np.abs(z))
    return {"f": f, "Zre": real, "Zim": imaginary}


def orbit(K: float, P: float, periastron: float, e: float, omega: float, jitter: float) -> Columns:
    random = RandomState(23)
    day, error = np.sort(random.uniform(0, 200, 50)), random.uniform(1.5, 3, 50).round(2)
    anomaly = mean_anomaly = 2 * np.pi * (day - periastron) / P
    for _ in range(50):
        anomaly = mean_anomaly + e * np.sin(anomaly)
    true_anomaly = 2 * np.arctan(np.sqrt((1 + e) / (1 - e)) * np.tan(anomaly / 2))
    expected = K * (np.cos(true_anomaly + omega) + e * np.cos(omega)) + np.where(day < 90, 12, -7)
    velocity = random.normal(expected, np.hypot(error, jitter))
    return {"day": day, "velocity": velocity, "error": error, "instrument": np.where(day < 90, "old", "new")}


def wide_bins(height: float, centre: float, fwhm: float, level: float) -> Columns:
    edges = np.arange(0.0, 42, 2)
    cumulative = height * fwhm / 2 * np.arctan(2 * (edges - centre) / fwhm) + level * edges
    return {"low": edges[:-1], "high": edges[1:], "counts": RandomState(24).poisson(np.diff(cumulative))}


def seedlings(sd_start: float, sd_growth: float, rho: float, sigma: float) -> Columns:
    random = RandomState(25)
    first, second = random.standard_normal((2, 24))
    start, growth = 20 + sd_start * first, 1.5 + sd_growth * (rho * first + np.sqrt(1 - rho**2) * second)
    plant, day = combinations(np.arange(24), np.arange(0, 15, 2))
    height = random.normal(start[plant] + growth[plant] * day, sigma)
    return {"plant": np.char.mod("P%d", plant + 1), "day": day, "height": height}


def write(path: Path, columns: Columns) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        for row in zip(*columns.values(), strict=True):
            writer.writerow(
                cell if isinstance(cell, str) else f"{cell:.8g}".replace("nan", "") for cell in row
            )


def main(folder: Path) -> None:
    for name, truths in (TRUTHS | MANUAL_TRUTHS).items():
        write(folder / f"{name}.csv", globals()[name](**truths))
    for name, columns in zip(("reader", "reader_map"), reader(), strict=True):
        write(folder / f"{name}.csv", columns)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
