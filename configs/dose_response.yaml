# A four-parameter dose-response curve, from a dilution series in triplicate.
#   mcfit run configs/dose_response.yaml
data: ../sample_data/dose_response.csv
model: response = hill(dose, bottom, top, ec50, slope)
priors:
  bottom: normal(0, 20)
  top: normal(100, 20)
  ec50: loguniform(0.1, 10000) # every decade of the series is as likely
  slope: lognormal(0, 0.5)
derived:
  pEC50: 9 - log10(ec50)
  ec90: ec50 * 9^(1 / slope)
labels:
  dose: Dose (nM)
  response: Response (%)
plot:
  logx: true
