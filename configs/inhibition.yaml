# A global fit: an enzyme with and without a competitive inhibitor. The datasets share parameters by name.
#   mcfit run configs/inhibition.yaml
datasets:
  control:
    data:
      file: ../sample_data/inhibition.csv
      where: inhibitor == 0
    model: rate = michaelis_menten(substrate, vmax, km)
    noise: lognormal(scatter) # errors in proportion to the rate
  inhibited:
    data:
      file: ../sample_data/inhibition.csv
      where: inhibitor > 0
    model: rate = michaelis_menten(substrate, vmax, km * (1 + inhibitor / ki))
    noise: lognormal(scatter)
priors:
  vmax: loguniform(1, 100)
  km: loguniform(1, 1000)
  ki: loguniform(0.1, 100)
  scatter: halfnormal(0.2)
labels:
  substrate: Substrate (µM)
plot:
  x: substrate
  group: inhibitor
  logx: true
