# A model written in Python: a pendulum that swings too far for the small-angle formula.
#   mcfit run configs/pendulum.yaml
data: ../sample_data/pendulum.csv
model: angle = pendulum.py:swing(t, length, release)
priors:
  length: uniform(0.5, 1) # metres
  release: uniform(1.5, 3) # radians
labels:
  t: Time (s)
  angle: Angle (rad)
