# A reaction network: A and B bind quickly and reversibly, and their complex C slowly turns into P.
# Three species are followed. The system is stiff, which mcfit finds by itself.
#   mcfit run configs/reactions.yaml
data: ../sample_data/reactions.csv
define:
  binding: k_on * A * B - k_off * C
odes:
  dA/dt: -binding
  dB/dt: -binding
  dC/dt: binding - k_cat * C
  dP/dt: k_cat * C
initial: {A: 1, B: 0.8, C: 0, P: 0}
model:
  - free = A
  - bound = C
  - product = P
noise: normal(sigma)
priors:
  k_on: loguniform(1, 1e4)
  k_off: loguniform(0.1, 1e3)
  k_cat: loguniform(1e-3, 1)
  sigma: halfnormal(0.1)
derived:
  K_d: k_off / k_on
labels:
  t: Time (s)
plot:
  logx: true
