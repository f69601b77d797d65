"""The cumulative link model as statisticians fit it: estimates, errors and tests."""
