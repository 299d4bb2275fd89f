data: pendulum.csv
model: angle = A * cos(omega * t + phase)
priors:
  A: uniform(0, 4)
  omega: uniform(1, 4)
  phase: angle
chains: 2
iterations: 100
