"""What every method stands on: the estimator base, the driver and the nearest-centre engine."""
