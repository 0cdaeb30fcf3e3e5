"""The application behind the HTTP ports: metrics, REST's documents and the status page."""

from collections.abc import Iterator

from fastapi import FastAPI, Request, Response
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from kempool import _native
from kempool._serve import guard, rest, status


class _ServerCollector(Collector):
    """Reads the Rust side's counters at scrape time."""

    def __init__(self, server: _native.Server) -> None:
        self._server = server

    def collect(self) -> Iterator[Metric]:
        return map(_family, self._server.metrics())


def _family(metric: _native.Metric) -> Metric:
    if metric.kind == "histogram":
        histogram = HistogramMetricFamily(metric.name, metric.help, labels=metric.label_names)
        for sample in metric.samples:
            buckets = [(floatToGoString(bound), count) for bound, count in sample.buckets]
            histogram.add_metric(sample.labels, buckets, sample.value)
        return histogram
    kind = CounterMetricFamily if metric.kind == "counter" else GaugeMetricFamily
    family = kind(metric.name, metric.help, labels=metric.label_names)
    for sample in metric.samples:
        family.add_metric(sample.labels, sample.value)
    return family


def create_app(server: _native.Server) -> FastAPI:
    registry = CollectorRegistry()
    registry.register(_ServerCollector(server))
    ProcessCollector(registry=registry)
    app = FastAPI(title="kempool", openapi_url=None, redirect_slashes=False)
    guard.report_errors(app)
    app.include_router(rest.router())
    app.include_router(status.router(server), dependencies=[guard.page("board.view")])

    @app.api_route("/metrics", methods=["GET", "HEAD"])
    async def metrics(request: Request) -> Response:
        if (exchange := guard.exchange(request)).secure:
            exchange.check("describe")
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(registry), media_type=content_type)

    return app
