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
    """A join and a window per key, with no caps and no expiry. It stores no scores."""

    def __init__(self, level, window):
        self.level, self.window = level, window
        self.pool, self.scores = [], defaultdict(list)  # ids, in order of their first label
        self.issued, self.labels = {}, {}

    def predict(self, id_, key, prediction, label_name=None):
        if id_ in self.issued:
            return "repeated_prediction"
        reach, basis = self._radius(self.scores[key]), "key"
        if reach == math.inf:
            reach = self._radius(self.pool)
            basis = "pooled" if reach < math.inf else "warming_up"
        self.issued[id_] = key, prediction, reach, id_ if label_name is None else label_name
        if self.issued[id_][3] in self.labels:
            self._score(id_)
        return prediction - reach, prediction + reach, basis

    def label(self, name, actual):
        if self.labels.get(name) == actual:
            return "repeated_label"
        if name not in self.labels:
            for id_ in [id_ for id_, issued in self.issued.items() if issued[3] == name]:
                self._score(id_)
        self.labels[name] = actual
        return None

    @property
    def misses(self):
        return sum(self._error(id_) > self.issued[id_][2] for id_ in self.pool)

    def _score(self, id_):
        self.pool.append(id_)
        self.scores[self.issued[id_][0]].append(id_)

    def _error(self, id_):
        _, prediction, _, name = self.issued[id_]
        return abs(self.labels[name] - prediction)

    def _radius(self, ids):
        return radius([self._error(id_) for id_ in ids[-self.window :]], self.level, self.window)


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
