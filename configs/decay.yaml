# An exponential decay whose noise level is fitted too. There is nothing to tune.
#   mcfit run configs/decay.yaml
data: ../sample_data/decay.csv
model: y = A * exp(-t / tau)
noise: normal(sigma)
priors:
  A: uniform(0.02, 0.04)
  tau: uniform(10, 30)
  sigma: uniform(0, 0.005)
derived:
  half_life: tau * log(2)
