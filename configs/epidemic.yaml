# An epidemic in a town of 50,000, where contacts were cut on day 35. Each day's cases are the fall in S.
#   mcfit run configs/epidemic.yaml
data: ../sample_data/epidemic.csv
define:
  infections: beta * where(day < 35, 1, contacts) * S * I / N
odes:
  dS/dday: -infections
  dI/dday: infections - I / infectious_days
initial: {S: N - I, I: first_cases}
model: cases = S(day - 1) - S(day)
noise: negative_binomial(phi)
priors:
  N: 50000
  beta: loguniform(0.05, 2)
  contacts: uniform(0, 1)
  infectious_days: lognormal(log(5), 0.2)
  first_cases: loguniform(0.1, 100)
  phi: loguniform(1, 300)
derived:
  R0: beta * infectious_days
  ever_infected: 1 - S(365) / N
