"""The model of pendulum.yaml. It needs elliptic functions, which formulas lack."""

import numpy as np
from scipy.special import ellipj, ellipk

GRAVITY = 9.81


def swing(t, length, release):
    """The angle of a pendulum let go at any angle. It broadcasts, so it gets many points at once."""
    modulus = np.sin(release / 2)
    phase = ellipk(modulus**2) - np.sqrt(GRAVITY / length) * t
    return 2 * np.arcsin(modulus * ellipj(phase, modulus**2)[0])
