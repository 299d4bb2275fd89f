import numpy as np


def decay(t, A, tau):
    return A * np.exp(-t / tau)
