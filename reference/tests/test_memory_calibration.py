import random

import numpy as np
import pytest
from contextful_ref.memory import calibration
from contextful_ref.memory.calibration import Sample
from sklearn.calibration import calibration_curve
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import brier_score_loss


@pytest.mark.parametrize("seed", range(5))
def test_calibration_figures_match_scikit_learn(seed):
    chance = random.Random(seed)
    # Few distinct values, so that each held-out one was also fitted; none lies on a bin's edge.
    stated = [chance.randrange(25) * 0.04 + 0.013 for _ in range(1000)]
    samples = [Sample(p, chance.random() < p**2) for p in stated]
    p, y = np.array(stated), np.array([each.verdict for each in samples])
    held = np.arange(len(p)) % 5 == 4

    report, _ = calibration.assess(samples)

    observed, predicted = calibration_curve(y, p, n_bins=10)
    shares = np.histogram(p, np.linspace(0, 1, 11))[0] / len(p)
    fitted = IsotonicRegression(out_of_bounds="clip").fit(p[~held], y[~held]).predict(p[held])
    assert report["brier"] == pytest.approx(brier_score_loss(y, p))
    assert report["ece"] == pytest.approx(shares @ np.abs(observed - predicted))
    assert report["held_out_raw_brier"] == pytest.approx(brier_score_loss(y[held], p[held]))
    assert report["held_out_brier"] == pytest.approx(brier_score_loss(y[held], fitted))
    assert report["calibrated"]
