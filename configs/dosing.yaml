# Repeated dosing: four patients take tablets on schedules of their own. Doses and samples share one table.
#   mcfit run configs/dosing.yaml
data: ../sample_data/dosing.csv
odes:
  dgut/dhours: -absorption * gut
  dC/dhours: (absorption * gut - clearance * C) / volume
initial: {gut: 0, C: 0}
events:
  - when: dose > 0
    add: {gut: dose}
model: level = C
noise: lognormal(scatter)
priors:
  clearance[patient]: lognormal(log(4), 0.5)
  absorption: lognormal(0, 0.4)
  volume: lognormal(log(40), 0.5)
  scatter: halfnormal(0.3)
derived:
  last_level[patient]: C(48)
labels:
  hours: Time (h)
  level: Concentration (mg/L)
