"""The parts of `scripts/bench_latency.py` and `scripts/bench_load.py`."""
