"""Defences.

One audit with `defences=True` and its other defaults, of 10,000 CIFAR-10 images at 16 × 16 pixels, which makes 768
features. The counts are the rows that were enough for 50% success. "Over" stands before the largest count that
was tried, where none was enough.
"""

import time

import empirics
from benchmarks import datasets
from benchmarks.timing import duration
from empirics.exposure import wording


def run():
    data, start = datasets.load("cifar"), time.perf_counter()
    result = empirics.audit(data.x, data.y, target=1, defences=True)
    seconds = time.perf_counter() - start
    section = next(section for section in wording.sections(result) if "defence" in section.title)
    yield f"The whole audit took {duration(seconds)}, for {result.fits} fits. {section.answer[0]}", section.table
