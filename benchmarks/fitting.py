"""What the fitting scripts share. They need SciPy, and the published timings in ../shared/measured/."""

import csv
import json
import statistics
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from topology.hardware import DATA

MEASURED = Path(__file__).parents[2] / "shared/measured"


def rows(name):
    with open(MEASURED / name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def fit(predict, measured, priors, weights=1.0, pull=0.3, rounds=30):
    """Parameters that minimise the log error, each held within its bounds and drawn towards its first guess.

    `priors` gives each parameter's (guess, lowest, highest); `predict` takes a dict of them. The loss is
    close to the absolute error, since published timings have spikes.
    """
    guess, low, high = np.log(np.array(list(priors.values()), dtype=float)).T

    def residuals(logs):
        errors = np.log(np.array(predict(dict(zip(priors, np.exp(logs).tolist())))) / measured)
        softened = np.sign(errors) * np.sqrt(2 * 0.05 * (np.hypot(errors, 0.05) - 0.05))
        return np.concatenate((np.sqrt(weights) * softened, pull * (logs - guess)))

    found = least_squares(residuals, guess, bounds=(low, high), max_nfev=rounds, ftol=1e-4).x
    return {name: float(f"{value:.3g}") for name, value in zip(priors, np.exp(found))}


def errors(predicted, measured):
    """The median and the 90th percentile, in percent."""
    ordered = sorted(100 * abs(p / t - 1) for p, t in zip(predicted, measured, strict=True))
    return f"{statistics.median(ordered):.1f} / {ordered[int(0.9 * (len(ordered) - 1))]:.1f}"


def store(file, model, fitted):
    path = Path(DATA, f"{file}.json")
    data = json.loads(path.read_text())
    data[model]["fitted"] = fitted
    path.write_text(json.dumps(data, indent=1) + "\n")
