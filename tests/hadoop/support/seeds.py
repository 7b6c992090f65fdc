"""The seeds of random scenarios, of which CI has time for only the first few."""

import os

import pytest


def seed_ranges(variable: str, in_ci: int, in_all: int) -> list[object]:
    """A test's parameters: the range that `variable` names, or else CI's and the rest."""
    if named := os.environ.get(variable):
        return [named]
    return [f"0..{in_ci}", pytest.param(f"{in_ci}..{in_all}", marks=pytest.mark.long)]


def count_seeds(seeds: str) -> int:
    first, end = map(int, seeds.split(".."))
    return end - first
