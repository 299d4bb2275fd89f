datasets:
  control:
    data: {file: inhibition.csv, where: inhibitor == 0}
    model: rate = michaelis_menten(substrate, vmax, km)
    noise: lognormal(scatter)
  inhibited:
    data: {file: inhibition.csv, where: inhibitor > 0}
    model: rate = michaelis_menten(substrate, vmax, km * (1 + inhibitor / ki))
    noise: lognormal(scatter)
priors:
  vmax: loguniform(1, 100)
  km: loguniform(1, 1000)
  ki: loguniform(0.1, 100)
  scatter: halfnormal(0.2)
chains: 2
iterations: 100
