//! OpenTelemetry traces, set up by the standard `OTEL_*` variables. Without them nothing is done.

mod collector;
mod export;

use std::{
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
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider},
};
use tokio::task::spawn_blocking;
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
/// A longer header is ignored, since each waiting span keeps its caller's `tracestate`.
const MAX_HEADER_BYTES: usize = 512;
/// The headers by which a caller names its own span.
pub(crate) const TRACE_HEADERS: [&str; 2] = ["traceparent", "tracestate"];

pub(crate) struct Traces(Option<(SdkTracerProvider, SdkTracer)>);

impl Traces {
    /// A mistake in the variables is logged and leaves traces off, since a cluster often sets them
    /// for all of its programs.
    pub(crate) fn from_environment() -> Self {
        let provider = export::provider().unwrap_or_else(|reason| {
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

struct Headers<'a>(&'a HeaderMap);

impl Extractor for Headers<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        let text = self.0.get(name)?.to_str().ok()?;
        (text.len() <= MAX_HEADER_BYTES).then_some(text)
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
