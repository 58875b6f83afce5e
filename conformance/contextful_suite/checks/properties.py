"""Property checks that repeat exactly under the run's seed."""

import hypothesis


def for_all(seed, *strategies, examples=15):
    """Run the decorated function at once, on examples drawn from the strategies."""
    settings = hypothesis.settings(
        max_examples=examples,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    return lambda check: hypothesis.seed(seed)(settings(hypothesis.given(*strategies)(check)))()
