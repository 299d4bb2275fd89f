# The muon's lifetime from single decay times, without binning. Each row is one event.
#   mcfit run configs/lifetime.yaml
data: ../sample_data/lifetime.csv
define: # each density is normalised over the detector's window, 0.5 to 20 microseconds
  decay: exp(-t / tau) / (tau * (exp(-0.5 / tau) - exp(-20 / tau)))
  accidental: 1 / (20 - 0.5)
log_likelihood: log((1 - background) * decay + background * accidental)
priors:
  tau: loguniform(0.5, 10)
  background: uniform(0, 1) # the share of events that are accidental
labels:
  tau: $\tau$ (µs)
