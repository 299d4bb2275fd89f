"""Stan: one chain of NUTS, compiled beforehand. Its metric is given, so only the step size is adapted."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

steps, seed, _ = sys.argv[1:]
program = Path("model").resolve()
if not program.exists() or program.stat().st_mtime < Path("model.stan").stat().st_mtime:
    subprocess.run(
        ["make", "-C", os.environ["CMDSTAN"], "STANCFLAGS=--O1", program], check=True, stdout=sys.stderr
    )
centre, axes = np.load("start.npz").values()
table = np.genfromtxt("numbers.csv", delimiter=",", names=True)
data = {f"{name}_": table[name] for name in table.dtype.names} | {"centre": centre, "axes": axes}
Path("data.json").write_text(json.dumps({name: values.tolist() for name, values in data.items()}))
method = f"sample num_warmup=50 num_samples={steps} algorithm=hmc metric=unit_e stepsize=0.5"
files = "data file=data.json output file=output.csv refresh=0"
subprocess.run(
    [program, *f"{method} {files} init=0 random seed={seed}".split()], check=True, stdout=sys.stderr
)
text = Path("output.csv").read_text()
print(re.search(r"(\S+) seconds \(Sampling\)", text)[1])
rows = [line for line in text.splitlines() if line and not line.startswith("#")]
np.save("draws.npy", np.loadtxt(rows[1:], delimiter=",")[None, :, -len(centre) :])
