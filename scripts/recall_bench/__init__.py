"""The parts of `scripts/bench_recall.py`."""
