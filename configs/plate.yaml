# A plate of growth curves, each well fitted on its own.
#   mcfit batch configs/plate.yaml --by well --keep dose
data: ../sample_data/plate.csv
model: od = logistic(hours, capacity, rate, midpoint)
priors:
  capacity: uniform(0, 2 * max(od)) # scaled to each well's own data
  rate: loguniform(0.05, 5)
  midpoint: uniform(0, 24)
derived:
  doubling_time: log(2) / rate
