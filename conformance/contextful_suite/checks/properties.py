"""Property checks that repeat exactly under the run's seed."""

import hypothesis

from contextful_suite.harness.draws import seeded_backend


def settings(seed, examples, **further):
    return hypothesis.settings(
        backend=seeded_backend(seed),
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
    return lambda check: hypothesis.seed(seed)(settings(seed, examples)(given(check)))()
