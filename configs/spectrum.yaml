# The Raman spectrum of disordered graphite: three bands, two of them overlapping, on a sloping baseline.
#   mcfit run configs/spectrum.yaml
data: ../sample_data/spectrum.csv
define:
  baseline: offset + tilt * (shift - 1500)
  d_band: lorentzian(shift, height_d, centre_d, fwhm_d)
  g_band: lorentzian(shift, height_g, centre_g, fwhm_g)
  shoulder: lorentzian(shift, height_shoulder, centre_shoulder, fwhm_shoulder)
model: intensity = baseline + d_band + g_band + shoulder
priors:
  offset: normal(0, 500)
  tilt: normal(0, 1)
  height_d: uniform(0, 3000)
  centre_d: uniform(1300, 1400) # the range of its centre says which band is which
  fwhm_d: loguniform(5, 200)
  height_g: uniform(0, 3000)
  centre_g: uniform(1550, 1600)
  fwhm_g: loguniform(5, 200)
  height_shoulder: uniform(0, 3000)
  centre_shoulder: uniform(1600, 1650)
  fwhm_shoulder: loguniform(5, 200)
derived:
  disorder: height_d / height_g
labels:
  shift: Raman shift (cm$^{-1}$)
plot:
  components: [baseline, d_band, g_band, shoulder]
