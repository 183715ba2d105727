"""Collecting garbage seldom, and never among the imported modules, saves a tenth of the tests' time."""

import gc

gc.set_threshold(200_000)


def pytest_collection_finish():
    gc.freeze()
