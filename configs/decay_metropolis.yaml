# The same decay by textbook Metropolis, with known noise and every setting chosen by hand.
# The width for A is about 35 posterior sds, so few proposals are accepted. mcfit suggests better ones.
#   mcfit run configs/decay_metropolis.yaml
data: ../sample_data/decay.csv
model: y = A * exp(-t / tau)
noise: normal(0.002)
priors:
  A: positive
  tau: positive
start:
  A: 0.025
  tau: 19
proposal: uniform # so each width is a half-range
proposal_widths:
  A: 0.01
  tau: 0.5
iterations: 50000
burn: 1000
thin: 5
