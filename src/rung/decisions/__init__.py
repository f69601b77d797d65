"""From probabilities to grades: calibration, rules and intervals."""
