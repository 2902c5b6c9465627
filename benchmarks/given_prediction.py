"""Apart from the benchmarks, so that a peer timed as a whole process loads only what it needs."""

from river import base


class GivenPrediction(base.Regressor):
    """The cheapest model that river can wrap, so that only its intervals are timed."""

    def learn_one(self, x, y):
        pass

    def predict_one(self, x):
        return x
