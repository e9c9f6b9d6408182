"""The workers' metrics, as one server's."""

from collections.abc import Iterable

from prometheus_client.core import Metric


def added(*scrapes: Iterable[Metric]) -> list[Metric]:
    """Each metric once, with each of its samples summed."""
    metrics: dict[str, Metric] = {}
    places: dict[object, int] = {}
    for metric in (metric for scrape in scrapes for metric in scrape):
        if metric.name not in metrics:
            metrics[metric.name] = Metric(metric.name, metric.documentation, metric.type)
        samples = metrics[metric.name].samples
        for sample in metric.samples:
            place = places.setdefault((sample.name, *sorted(sample.labels.items())), len(samples))
            if place == len(samples):
                samples.append(sample)
            elif not sample.name.endswith("_created"):
                samples[place] = sample._replace(value=samples[place].value + sample.value)
    return list(metrics.values())
