"""Regularised linear classifiers, fitted to many poisonings of one data set at once."""
