data: decay.csv
model: y = A * exp(-t / tau)
priors:
  A: uniform(0.02, 0.04)
  tau: uniform(10, 30)
  sigma: loguniform(0.0005, 0.01)
derived: {half_life: tau * log(2)}
labels: {t: Time (s)}
plot: {logy: true}
ess: 400
chains: 2
