"""Regression-test any solver: generate instances, judge the answers, shrink and diagnose the failures."""
