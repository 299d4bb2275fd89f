# No data: Maxwell's distribution of speeds, x^2 exp(-x^2 / 2), sampled in three ways.
# The mean of a derived value is its expectation, and each run's agrees with the exact one.
#   mcfit run configs/density.yaml --set sampler=metropolis
#   mcfit run configs/density.yaml --set sampler=rejection
#   mcfit run configs/density.yaml --set sampler=importance
log_likelihood: 2 * log(x) - x^2 / 2
priors:
  x: positive # exactly sqrt(8 / pi) = 1.5958
derived:
  energy: x^2 / 2 # exactly 1.5
  fast: x > 2 # exactly erfc(sqrt(2)) + sqrt(8 / pi) * exp(-2) = 0.2615
