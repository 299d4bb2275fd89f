data: decay.csv
model: y = A * exp(-t / tau)
priors:
  A: uniform(0.02, 0.04)
  tau: uniform(10, 30)
noise: {distribution: normal(0.002), x_error: {t: 1}}
chains: 2
iterations: 100
