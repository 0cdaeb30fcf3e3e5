//! OpenTelemetry traces, set up by the standard `OTEL_*` variables. Without them nothing is done.

use std::{
    env,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use kempool_pool::{Backend, Outcome};
use opentelemetry::{
    Context, KeyValue,
    propagation::{Extractor, TextMapPropagator},
    trace::{self, Span, SpanBuilder, SpanKind, TraceContextExt, TracerProvider},
};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter},
};
use tokio::{runtime::Handle, task::spawn_blocking};
use tonic::{
    Code, Status,
    codegen::http::{HeaderMap, request::Parts},
};
use tonic_types::StatusExt;

use crate::rights;

/// The limit on a stopping server's wait for its last spans to be sent.
const FLUSH_WAIT: Duration = Duration::from_secs(2);
/// How many operations of one batch or stream get spans for their steps.
const TRACED_OPERATIONS: usize = 8;
/// The headers by which a caller names its own span.
pub(crate) const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];

pub(crate) struct Traces(Option<(SdkTracerProvider, SdkTracer)>);

impl Traces {
    /// A mistake in the variables is logged and leaves traces off, since a cluster often sets them
    /// for all of its programs.
    pub(crate) fn from_environment() -> Self {
        let provider = provider().unwrap_or_else(|reason| {
            tracing::error!(reason, "traces are not exported");
            None
        });
        Self(provider.map(|provider| {
            let tracer = provider.tracer("kempool");
            (provider, tracer)
        }))
    }

    /// Starts the span of a call to one of kempool's own RPCs.
    pub(crate) fn start(&self, head: &Parts, request_id: &str) -> CallTrace {
        let start = |(_, tracer): &(_, SdkTracer)| {
            let name = head.uri.path().strip_prefix('/')?;
            let (service, method) = name.split_once('/')?;
            if !service.starts_with("kempool.") || !rights::is_rpc(service, method) {
                return None;
            }
            let parent = TraceContextPropagator::new()
                .extract_with_context(&Context::new(), &Headers(&head.headers));
            let span = SpanBuilder::from_name(name.to_owned())
                .with_kind(SpanKind::Server)
                .with_attributes([
                    KeyValue::new("rpc.system", "grpc"),
                    KeyValue::new("rpc.service", service.to_owned()),
                    KeyValue::new("rpc.method", method.to_owned()),
                    KeyValue::new("kempool.request_id", request_id.to_owned()),
                ])
                .start_with_context(tracer, &parent);
            span.is_recording().then(|| {
                Arc::new(CallSpan {
                    context: parent.with_span(span),
                    tracer: tracer.clone(),
                    operations: AtomicUsize::new(0),
                })
            })
        };
        CallTrace(self.0.as_ref().and_then(start))
    }

    /// Sends the spans that are waiting, and then no more.
    pub(crate) async fn close(&self) {
        if let Some((provider, _)) = self.0.clone() {
            (spawn_blocking(move || provider.shutdown_with_timeout(FLUSH_WAIT)).await).ok();
        }
    }
}

fn provider() -> Result<Option<SdkTracerProvider>, String> {
    let variable = |name| env::var(name).ok().filter(|text| !text.trim().is_empty());
    let endpoint = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
        .or_else(|| variable("OTEL_EXPORTER_OTLP_ENDPOINT"));
    let is_wanted = match variable("OTEL_TRACES_EXPORTER").as_deref() {
        _ if variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) => {
            false
        }
        None => endpoint.is_some(),
        Some("none") => false,
        Some(names) if names.split(',').any(|name| name.trim() == "otlp") => true,
        Some(_) => return Err("OTEL_TRACES_EXPORTER must be otlp or none".into()),
    };
    if !is_wanted {
        return Ok(None);
    }
    // The endpoint is never logged, since it may hold a password.
    if endpoint.is_some_and(|url| !url.trim().to_ascii_lowercase().starts_with("http://")) {
        return Err("the endpoint must begin with http://; for TLS, use a local collector".into());
    }
    let exporter = opentelemetry_otlp::SpanExporter::builder().build();
    let exporter = exporter.map_err(|_| "an OTEL_EXPORTER_OTLP_* variable is not valid")?;
    let mut resource = Resource::builder();
    let attributes = variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    if variable("OTEL_SERVICE_NAME").is_none() && !attributes.contains("service.name") {
        resource = resource.with_service_name("kempool");
    }
    let provider = SdkTracerProvider::builder()
        .with_resource(resource.build())
        .with_batch_exporter(ExporterOnRuntime(exporter, Handle::current()));
    Ok(Some(provider.build()))
}

/// The library exports from a thread of its own, and its HTTP client needs tokio's sockets.
#[derive(Debug)]
struct ExporterOnRuntime(opentelemetry_otlp::SpanExporter, Handle);

impl SpanExporter for ExporterOnRuntime {
    async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
        self.1.block_on(self.0.export(spans))
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

struct Headers<'a>(&'a HeaderMap);

impl Extractor for Headers<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        TRACE_HEADERS.into()
    }
}

/// A call's span, if it is traced. The span ends when the last copy is dropped.
#[derive(Clone)]
pub(crate) struct CallTrace(Option<Arc<CallSpan>>);

struct CallSpan {
    context: Context,
    tracer: SdkTracer,
    /// How many operations have been answered.
    operations: AtomicUsize,
}

impl CallTrace {
    /// Adds a span for each step of an operation that was answered. The pool gives only their
    /// lengths, so they are laid end to end.
    pub(crate) fn record_operation(&self, id: u64, outcome: &Outcome) {
        let (Some(call), Ok(answer)) = (&self.0, outcome) else {
            return;
        };
        if call.operations.fetch_add(1, Relaxed) >= TRACED_OPERATIONS {
            return;
        }
        let (execution, timing) = (&answer.execution, answer.execution.timing);
        let mut attributes = vec![
            KeyValue::new("kempool.operation_id", id.to_string()),
            KeyValue::new("kempool.backend", execution.backend.name()),
            KeyValue::new("kempool.batch_size", execution.batch_size as i64),
        ];
        attributes.extend((execution.board.clone()).map(|it| KeyValue::new("kempool.board", it)));
        let fallback = execution.fallback.map(|reason| reason.name());
        attributes.extend(fallback.map(|it| KeyValue::new("kempool.fallback_reason", it)));
        let on_board = execution.backend != Backend::Software;
        let steps = [
            Some(("queue", timing.queue)),
            on_board.then_some(("transfer", timing.transfer)),
            Some(("compute", timing.compute)),
            on_board.then_some(("check", timing.check)),
        ];
        let mut time = SystemTime::now() - timing.arrived.elapsed();
        for (name, length) in steps.into_iter().flatten() {
            let mut span = SpanBuilder::from_name(name)
                .with_start_time(time)
                .with_attributes(attributes.clone())
                .start_with_context(&call.tracer, &call.context);
            time += length;
            span.end_with_timestamp(time);
        }
    }

    /// Records an error's code and reason. Its message may hold a caller's text, and is left out.
    pub(crate) fn record_status(&self, status: Option<&Status>) {
        let Some(call) = &self.0 else { return };
        let (span, code) = (call.context.span(), status.map_or(Code::Ok, Status::code));
        span.set_attribute(KeyValue::new("rpc.grpc.status_code", code as i64));
        if let Some(status) = status {
            let reason = status.get_details_error_info().map(|info| info.reason);
            span.set_status(trace::Status::error(reason.unwrap_or_default()));
        }
    }
}
