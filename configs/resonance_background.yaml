# The rival of resonance.yaml: the same counts and background, with no peak.
# It misses the peak, so its notes rightly report a poor fit.
data: ../sample_data/resonance.csv
model: counts = level * exp(slope * (energy - 785))
noise: poisson
priors:
  level: uniform(0, 200)
  slope: normal(0, 0.02)
labels:
  energy: Energy (MeV)
