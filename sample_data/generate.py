"""Simulate the sample data. `python sample_data/generate.py [FOLDER]` writes the files again.

Each function takes the true values, which the tests hold the fits against, and returns the columns.
"""

import csv
import sys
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
    from scipy.integrate import odeint

    def motion(state: np.ndarray, _time: float) -> list[float]:
        return [state[1], -9.81 / length * np.sin(state[0])]

    t = np.arange(120) / 20
    angle = odeint(motion, [release, 0], t, rtol=1e-11, atol=1e-11)[:, 0]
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


def write(path: Path, columns: Columns) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        for row in zip(*columns.values(), strict=True):
            writer.writerow(cell if isinstance(cell, str) else f"{cell:.8g}" for cell in row)


def main(folder: Path) -> None:
    experiments = decay, resonance, lifetime, dose_response, spectrum, inhibition, pendulum, bleaching, plate
    for simulate in experiments:
        write(folder / f"{simulate.__name__}.csv", simulate(**TRUTHS[simulate.__name__]))
    for name, columns in zip(("reader", "reader_map"), reader(), strict=True):
        write(folder / f"{name}.csv", columns)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
