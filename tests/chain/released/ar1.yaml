data: decay.csv
model: y = A * exp(-t / tau)
priors:
  A: uniform(0.02, 0.04)
  tau: uniform(10, 30)
  sigma: loguniform(0.0005, 0.01)
  rho: uniform(-1, 1)
noise: {distribution: normal(sigma), ar1: rho}
chains: 2
iterations: 100
