"""Property checks that repeat exactly under the run's seed."""

import hypothesis
from hypothesis.internal.conjecture import providers

# Hypothesis would also draw the constants of whichever modules a worker has imported so far, and a
# check that is run again alone would then meet other examples. It has no setting for that.
providers._get_local_constants = providers.Constants


def settings(examples, **further):
    return hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
        **further,
    )


def for_all(seed, *strategies, examples=15):
    """Run the decorated function at once, on examples drawn from the strategies."""
    given = hypothesis.given(*strategies)
    return lambda check: hypothesis.seed(seed)(settings(examples)(given(check)))()
