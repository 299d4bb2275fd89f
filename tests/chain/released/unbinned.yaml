data: lifetime.csv
log_likelihood: -(t - 0.5) / tau - log(tau)
priors:
  tau: loguniform(0.5, 10)
chains: 2
iterations: 100
