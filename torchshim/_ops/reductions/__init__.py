"""The ops that work along dimensions: totals, extremes, ranks and searches."""
