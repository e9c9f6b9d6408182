"""What calls add to `/metrics`: the numbers of each turn's trace, and none of its text."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from voice.turn import Turn

#: Close together around a reply's usual time, and far enough out for a model on a slow CPU.
BUCKETS = (0.005, 0.025, 0.05, 0.1, 0.15, 0.25, 0.4, 0.6, 0.8, 1, 1.25, 1.5, 2, 3, 5, 10, 30, 60)


class CallMetrics:
    """Counts since the server started."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.calls = Gauge("annie_calls", "Calls that have a client now.", registry=registry)
        self._stages = Histogram(
            "annie_stage_seconds",
            "Time from the end of the user's input to each stage of a turn.",
            ["stage"],
            buckets=BUCKETS,
            registry=registry,
        )
        self._recalls = Counter("annie_recalls", "Turns, by recall.", ["status"], registry=registry)
        self._misses = Counter(
            "annie_recall_deadline_misses", "Turns that went on without recall.", registry=registry
        )
        self._tokens = Counter("annie_tokens", "Tokens used in calls.", ["kind"], registry=registry)
        self._errors = Counter("annie_turn_errors", "Errors met in turns.", registry=registry)

    def observe(self, turn: Turn) -> None:
        for stage, ms in turn.timings.items():
            self._stages.labels(stage.removesuffix("_ms")).observe(ms / 1000)
        if status := turn.recall.get("status"):
            self._recalls.labels(status).inc()
            self._misses.inc(status == "late")
        for name, count in turn.usage.items():
            if name.endswith("_tokens"):
                self._tokens.labels(name.removesuffix("_tokens")).inc(max(count, 0))
        self._errors.inc(len(turn.errors))
