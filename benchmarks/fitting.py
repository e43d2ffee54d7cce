"""What the fitting scripts share. They need SciPy, and the published timings in ../shared/measured/."""

import csv
import json
import statistics
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from topology.cost.ranges import at_overhead
from topology.hardware import DATA

MEASURED = Path(__file__).parents[2] / "shared/measured"
SOFTNESS = 0.05  # the log error below which the loss is quadratic
RANGE_STEP, WIDEST_LOG = 0.01, 1.5  # the grid on which the ends of a range are searched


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


def with_factors(predict, measured, priors, pull, kinds, weights):
    """Shared parameters, and for each kind of hardware factors that are drawn towards their first guesses.

    `kinds` gives, by kind and factor, the (guess, lowest, highest) and the pull. `predict` takes both results.
    """
    all_priors = dict(priors)
    pulls = [pull] * len(priors)
    for kind in sorted(kinds):
        for name, (prior, factor_pull) in kinds[kind].items():
            all_priors[kind, name] = prior
            pulls.append(factor_pull)

    def split(parameters):
        factors = {kind: {name: parameters[kind, name] for name in kinds[kind]} for kind in sorted(kinds)}
        return {name: parameters[name] for name in priors}, factors

    return split(fit(lambda parameters: predict(*split(parameters)), measured, all_priors, weights, np.array(pulls)))


class LeftOut(NamedTuple):
    """Rows that a fit has not seen: real over predicted times, the predictions' shares of overhead, and weights."""

    ratios: np.ndarray
    overhead_shares: np.ndarray
    weights: np.ndarray


def percentile_ends(rows, quantile, at_least):
    """A percentile of the log ratios with no overhead, and with nothing else, by quantile regression.

    The second is no nearer to 0 than the first, and neither is nearer than its counterpart in `at_least`.
    """
    logs, side = np.log(rows.ratios), np.sign(quantile - 0.5)
    best = (np.inf, 0, 0)
    for large in np.arange(abs(at_least[0]) + RANGE_STEP, WIDEST_LOG, RANGE_STEP):
        for small in np.arange(max(large, abs(at_least[1])) + RANGE_STEP, WIDEST_LOG, RANGE_STEP):
            above = logs - side * (large + (small - large) * rows.overhead_shares)
            best = min(best, (np.sum(rows.weights * above * (quantile - (above < 0))), side * large, side * small))
    return best[1:]


def fit_ranges(own, borrowed, measured_ratios, tail=0.1):
    """A model's ranges, as `topology/cost/ranges.py` describes them. Also prints how many rows each holds.

    `tail` is the share of rows that may lie beyond each end.
    """
    ranges = {}
    low = high = (0, 0)
    for name, rows in (("own", own), ("borrowed", borrowed)):
        low, high = percentile_ends(rows, tail, low), percentile_ends(rows, 1 - tail, high)
        large, small = np.exp([low, high]).round(2).T.tolist()
        ranges[name] = {"large": large, "small": small}
        found = np.array([at_overhead(ranges[name], share) for share in rows.overhead_shares])
        inside = np.mean((found[:, 0] <= rows.ratios) & (rows.ratios <= found[:, 1]))
        print(f"  {name}: {large} if large, {small} if small; holds {inside:.0%} of {len(rows.ratios)} rows")
    ranges["measured"] = np.quantile(measured_ratios, [tail, 1 - tail]).round(2).tolist()
    print(f"  measured: {ranges['measured']}")
    return ranges


def errors(predicted, measured):
    """The relative error as a table cell: its median and its 90th percentile, in percent."""
    ordered = sorted(100 * abs(p / t - 1) for p, t in zip(predicted, measured, strict=True))
    return f"{statistics.median(ordered):.1f} / {ordered[int(0.9 * (len(ordered) - 1))]:.1f}"


def store(file, model, **parts):
    """Replace parts of one model's entry in a data file of the package."""
    path = Path(DATA, f"{file}.json")
    data = json.loads(path.read_text())
    data[model] |= parts
    path.write_text(json.dumps(data, indent=1) + "\n")
