# Is there a resonance? A Breit-Wigner peak in Poisson counts, against the background alone.
#   mcfit run configs/resonance.yaml -o peak.npz
#   mcfit run configs/resonance_background.yaml -o background.npz
#   mcfit compare peak.npz background.npz
data: ../sample_data/resonance.csv
define:
  peak: breit_wigner(energy, height, mass, width)
  background: level * exp(slope * (energy - 785))
model: counts = peak + background
noise: poisson
priors: # the Bayes factor depends on how wide the peak's three priors are
  height: uniform(0, 100)
  mass: uniform(740, 830)
  width: loguniform(2, 30)
  level: uniform(0, 200)
  slope: normal(0, 0.02)
derived:
  events: pi / 2 * height * width # the peak's area, in bins of 1 MeV
labels:
  energy: Energy (MeV)
plot:
  components: [peak, background]
