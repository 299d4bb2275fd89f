data: bleaching.csv
model: brightness = exp(-t / tau[cell])
noise: normal(0.02)
priors:
  tau[cell]: lognormal(mu, spread)
  mu: normal(3, 1)
  spread: halfnormal(0.5)
ess: 400
