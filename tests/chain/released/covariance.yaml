data: decay.csv
model: y = A * exp(-t / tau)
priors:
  A: uniform(0.02, 0.04)
  tau: uniform(10, 30)
noise: {covariance: covariance.txt}
chains: 2
iterations: 100
