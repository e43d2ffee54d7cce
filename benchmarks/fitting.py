"""What the fitting scripts share. They need SciPy, and the published timings in ../shared/measured/."""

import csv
import json
import statistics
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares

from topology.hardware import DATA

MEASURED = Path(__file__).parents[2] / "shared/measured"
SOFTNESS = 0.05  # the log error below which the loss is quadratic


def rows(name):
    """The rows of one CSV file of published timings."""
    with open(MEASURED / name, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def fit(predict, measured, priors, weights=1.0, pull=0.3, rounds=30):
    """Parameters that minimise the log error, each held within its bounds and drawn towards its first guess.

    `priors` gives each parameter's (guess, lowest, highest); `predict` takes a dict of them. The loss is
    close to the absolute error, since published timings have spikes.
    """
    guess, low, high = np.log(np.array(list(priors.values()), dtype=float)).T

    def residuals(logs):
        parameters = dict(zip(priors, np.exp(logs).tolist()))
        log_errors = np.log(np.array(predict(parameters)) / measured)
        # least_squares squares these, which gives the pseudo-Huber loss.
        softened = np.sign(log_errors) * np.sqrt(2 * SOFTNESS * (np.hypot(log_errors, SOFTNESS) - SOFTNESS))
        return np.concatenate((np.sqrt(weights) * softened, pull * (logs - guess)))

    found = least_squares(residuals, guess, bounds=(low, high), max_nfev=rounds, ftol=1e-4).x
    return {name: float(f"{value:.3g}") for name, value in zip(priors, np.exp(found))}


def errors(predicted, measured):
    """The relative error as a table cell: its median and its 90th percentile, in percent."""
    ordered = sorted(100 * abs(p / t - 1) for p, t in zip(predicted, measured, strict=True))
    return f"{statistics.median(ordered):.1f} / {ordered[int(0.9 * (len(ordered) - 1))]:.1f}"


def store(file, model, fitted):
    """Replace one model's fitted parameters in a data file of the package."""
    path = Path(DATA, f"{file}.json")
    data = json.loads(path.read_text())
    data[model]["fitted"] = fitted
    path.write_text(json.dumps(data, indent=1) + "\n")
