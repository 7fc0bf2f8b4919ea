"""The probabilities at which a judge's verdict is only a best guess."""

from typing import NamedTuple

from smartsearch.records import Aspect


class Doubt(NamedTuple):
    """The range of probabilities in which a judge is unsure, when its threshold is one half."""

    low: float
    high: float

    def covers(self, probability: float | None, threshold: float = 0.5) -> bool:
        """Return whether a probability is in doubt. Another threshold moves the range with it."""
        if probability is None:
            return False
        # The odds are scaled so that the threshold becomes one half.
        yes = probability * (1 - threshold)
        no = (1 - probability) * threshold
        return self.low * (yes + no) < yes <= self.high * (yes + no)


# For probabilities that were fitted to people's labels. `scripts/fit_judge.py` measures this range.
FITTED = Doubt(0.2, 0.5)
# For one probability that was fitted to the user's own labels. The wider range above allows for
# logs that are unlike those of the fit, and here they are the same.
CALIBRATED = Doubt(0.3, 0.5)
# For a model's own probabilities, which tend to be overconfident.
UNFITTED = Doubt(0.3, 0.7)
# Nobody has labelled needless searches for us, so that claim must be three times as likely as not.
_NEEDED = Doubt(0.25, 0.5)


def doubts_aspects(answered: Aspect, needed: Aspect, threshold: float = 0.5) -> bool:
    """Return whether the aspect that decides a round's status is in doubt."""
    if needed:
        return FITTED.covers(answered.probability, threshold)
    return _NEEDED.covers(needed.probability, 1 - threshold)
