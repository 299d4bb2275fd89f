# A hierarchical fit: each cell's dye bleaches at its own pace, drawn from a population that is fitted too.
#   mcfit run configs/bleaching.yaml
data: ../sample_data/bleaching.csv
model: brightness = exp(-t / tau[cell])
priors:
  tau[cell]: lognormal(mu, spread) # one for each value of the column "cell"
  mu: normal(3, 1)
  spread: halfnormal(0.5)
derived:
  typical_tau: exp(mu)
  half_life[cell]: tau[cell] * log(2)
labels:
  t: Time (s)
