"""Turn a reconvolution or a Gaussian process into the program that an expert would write for emcee."""

import re
from pathlib import Path

import numpy as np
from scipy.fft import next_fast_len

from contest.translation import KEYS, Translation, UntranslatableError, python
from harness.cases import read_columns

_CONVOLUTION = re.compile(
    r"convolve\((?P<f>.+), (?P<table>\w+)\((?P<t>\w+) - (?P<shift>\w+)\), (?P=t), 0, inf\)"
)
_GAUSSIAN = re.compile(r"gaussian\((\w+), (\w+), (\w+), ([\w.]+)\)")

# Gregory's weights at the decay's start, and the sinc² of a straight line between points, make it accurate.
_FFT = """
LENGTH, STEP = {length}, {step!r}
since_ = STEP * np.arange(ROWS)
FREQUENCIES = np.fft.rfftfreq(LENGTH)
RESPONSE = STEP * np.fft.rfft({response}, LENGTH) * np.sinc(FREQUENCIES) ** 2
def convolved(decay, shift):
    decay[:, :3] *= [3 / 8, 7 / 6, 23 / 24]
    phases = np.repeat(np.exp(-2j * np.pi * FREQUENCIES[1] / STEP * (shift + {offset!r})), len(RESPONSE), 1)
    phases[:, 0] = 1
    return np.fft.irfft(np.fft.rfft(decay, LENGTH) * RESPONSE * np.cumprod(phases, axis=1), LENGTH)[:, :ROWS]
"""
_CELERITE = """
import celerite2
ORDER = np.argsort({t})
TIMES = {t}[ORDER]
def process(residuals, noise, sd, length):
    found = np.full((len(residuals), 1), -np.inf)
    values = (np.broadcast_to(each, found.shape)[:, 0].tolist() for each in (noise, sd, length))
    for at, (residual, noise, sd, length) in enumerate(zip(residuals[:, ORDER], *values)):
        if sd > 0 and length > 0:
            gp = celerite2.GaussianProcess(celerite2.terms.Matern32Term(sigma=sd, rho=length, eps=1e-4))
            gp.compute(TIMES, diag=noise * noise, check_sorted=False, quiet=True)
            found[at] = gp.log_likelihood(residual)
    return found
"""


class _ForEmcee(Translation):
    reference_run = ("emcee", 3000)
    peers = ("emcee",)


class ConvolutionTranslation(_ForEmcee):
    """One decay through a measured response, with one FFT for all the walkers."""

    keys = KEYS | {"tables"}

    def __init__(self, case: Path, has_walls: bool = False) -> None:
        super().__init__(case, has_walls)
        ((model, noise),) = self.responses
        if "define" in self.config or not (found := _CONVOLUTION.search(model)):
            raise UntranslatableError("only convolve(f, table(t - shift), t, 0, inf) is supported")
        self.responses = [(model.replace(found[0], "convolution"), noise)]
        decay = re.sub(rf"\b{found['t']}\b", "since", found["f"])
        self.line = f"convolution_ = convolved({python(decay)}, {python(found['shift'])})"
        table, t = self.config["tables"][found["table"]], self.columns[found["t"]]
        columns = read_columns(case / table["file"])
        x, y = (columns[name] for name in table.get("columns", {}).values() or columns)
        step = float(x[1] - x[0])
        x, y = (each[: np.flatnonzero(y)[-1] + 2] for each in (x, y))
        if not np.allclose(np.append(np.diff(x), np.diff(t)), step):
            raise UntranslatableError("the rows and the table must have one even spacing")
        # Long enough that the decay's end cannot wrap round into the first rows.
        length = next_fast_len(len(t) + round((x[-1] - t[0]) / step) + 32, real=True)
        self.preamble = _FFT.format(length=length, step=step, response=y.tolist(), offset=float(x[0] - t[0]))

    def sources(self) -> dict[str, str]:
        return {"numpy": self.source("numpy", self.preamble, [self.line])}


class ProcessTranslation(_ForEmcee):
    """A Matérn 3/2 process, by celerite2, which takes one walker at a time."""

    def __init__(self, case: Path, has_walls: bool = False) -> None:
        super().__init__(case, has_walls)
        ((model, noise),) = self.responses
        kernel = re.fullmatch(r"matern32\((\w+), (\w+), (\w+)\)", noise["gp"])
        scatter = re.fullmatch(r"normal\((\w+)\)", noise["distribution"])
        if not (kernel and scatter) or len(noise) > 2:
            raise UntranslatableError("only normal(sigma) with one matern32 is supported")
        self.time, *self.kernel = map(python, (kernel[1], scatter[1], kernel[2], kernel[3]))
        self.responses = [(_GAUSSIAN.sub(r"\2 * exp(-0.5 * ((\1 - \3) / \4)^2)", model), noise)]

    def _likelihood(self, model: str, noise: str, observed: str) -> tuple[str, str]:
        return python(
            model.split("=", 1)[0].strip()
        ), f"process({observed} - model_, {', '.join(self.kernel)})"

    def sources(self) -> dict[str, str]:
        return {"numpy": self.source("numpy", _CELERITE.format(t=self.time))}
