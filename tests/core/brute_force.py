"""Slow and plain versions of the statistics, sharing no code with the package."""

import math
from collections import defaultdict
from fractions import Fraction


def radius(scores, level, window):
    recent = sorted(scores[-window:])
    rank = math.ceil((len(recent) + 1) * Fraction(str(level)))
    return recent[rank - 1] if rank <= len(recent) else math.inf


def split_bounds(predictions, actuals, level, window, delay):
    scores, bounds = [], []
    for index, prediction in enumerate(predictions):
        reach = radius(scores, level, window)
        bounds.append((prediction - reach, prediction + reach))
        if index >= delay:
            scores.append(abs(actuals[index - delay] - predictions[index - delay]))
    return bounds


class KeyedSplit:
    """A join and a window per key, with no caps and no expiry."""

    def __init__(self, level, window):
        self.level, self.window = level, window
        self.pool, self.scores = [], defaultdict(list)
        self.issued, self.labels = {}, {}
        self.misses = 0

    def predict(self, id_, key, prediction):
        if id_ in self.issued:
            return "repeated_prediction"
        reach, basis = radius(self.scores[key], self.level, self.window), "key"
        if reach == math.inf:
            reach = radius(self.pool, self.level, self.window)
            basis = "pooled" if reach < math.inf else "warming_up"
        self.issued[id_] = key, prediction, reach
        self._score(id_)
        return prediction - reach, prediction + reach, basis

    def label(self, id_, actual):
        if id_ in self.labels:
            return "repeated_label"
        self.labels[id_] = actual
        self._score(id_)
        return None

    def _score(self, id_):
        if id_ in self.issued and id_ in self.labels:
            key, prediction, reach = self.issued[id_]
            error = abs(self.labels[id_] - prediction)
            self.misses += error > reach
            self.pool.append(error)
            self.scores[key].append(error)


def aci_bounds(errors, level, window, step, delay):
    """Gibbs and Candès' update, with feedback from each interval issued after the warm-up."""
    alpha, shift, scores, issued = float(1 - Fraction(str(level))), 0.0, [], []
    for index in range(len(errors)):
        recent = sorted(scores[-window:])
        reach = radius(scores, level, window)
        is_warm = reach < math.inf
        if shift:
            rank = math.ceil((len(recent) + 1) * (1 - alpha - shift))
            reach = -1 if rank < 1 else [*recent, math.inf][min(rank - 1, len(recent))]
        issued.append((reach, is_warm))
        if index >= delay:
            (reach, is_warm), error = issued[index - delay], abs(errors[index - delay])
            shift += step * (alpha - (error > reach)) * is_warm
            scores.append(error)
    return [(-max(reach, 0), max(reach, 0)) for reach, _ in issued]
