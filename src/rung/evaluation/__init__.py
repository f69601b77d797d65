"""All that scores a model: metrics with intervals, subgroups, comparisons and drift."""
