//! Errors as HTTP reports them, all in one shape.

use std::collections::BTreeMap;

use hyper::{
    Response, StatusCode,
    body::Bytes,
    header::{self, HeaderName, HeaderValue},
};
use kempool_access::Refusal;
use serde_json::json;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::errors::ApiError;

/// An answer to an HTTP request.
pub type WebResponse = Response<Bytes>;

/// For each gRPC code, in order, its name and its HTTP status in `google/rpc/code.proto`.
const CODES: [(&str, u16); 17] = [
    ("OK", 200),
    ("CANCELLED", 499),
    ("UNKNOWN", 500),
    ("INVALID_ARGUMENT", 400),
    ("DEADLINE_EXCEEDED", 504),
    ("NOT_FOUND", 404),
    ("ALREADY_EXISTS", 409),
    ("PERMISSION_DENIED", 403),
    ("RESOURCE_EXHAUSTED", 429),
    ("FAILED_PRECONDITION", 400),
    ("ABORTED", 409),
    ("OUT_OF_RANGE", 400),
    ("UNIMPLEMENTED", 501),
    ("INTERNAL", 500),
    ("UNAVAILABLE", 503),
    ("DATA_LOSS", 500),
    ("UNAUTHENTICATED", 401),
];

/// A field's name comes from the caller, and is cut to this many characters.
const MAX_FIELD_CHARS: usize = 200;

/// An error, as REST reports it.
#[derive(Debug)]
pub struct WebError {
    http_status: u16,
    code: Code,
    reason: Box<str>,
    message: Box<str>,
    metadata: BTreeMap<String, String>,
    header: Option<Box<(HeaderName, HeaderValue)>>,
}

pub(crate) fn response(http_status: u16, content_type: &'static str, body: Bytes) -> WebResponse {
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(http_status).unwrap_or_default();
    (response.headers_mut()).insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

impl WebError {
    /// An error of HTTP's own, which has no reason.
    pub(crate) fn plain(http_status: u16, message: &str) -> Self {
        let code = match http_status {
            404 => Code::NotFound,
            405 => Code::Unimplemented,
            429 => Code::ResourceExhausted,
            400..500 => Code::InvalidArgument,
            _ => Code::Internal,
        };
        Self::from(Status::new(code, message)).with_http_status(http_status)
    }

    pub(super) fn wrong_method(allowed: &'static str) -> Self {
        Self {
            header: Some((header::ALLOW, HeaderValue::from_static(allowed)).into()),
            ..Self::plain(405, &format!("This takes {allowed}; /docs lists the calls"))
        }
    }

    /// `problem` must never quote the field's value, which may be a secret.
    pub(super) fn bad_field(field: &str, problem: &str) -> Self {
        let field = if field.is_empty() { "body" } else { field };
        let field = format!("{field:.MAX_FIELD_CHARS$}");
        let error = Self::plain(400, &format!("{field}: {problem}"));
        Self {
            reason: "INVALID_FIELD".into(),
            metadata: [("field".into(), field)].into(),
            ..error
        }
    }

    pub(super) fn with_http_status(self, http_status: u16) -> Self {
        Self {
            http_status,
            ..self
        }
    }

    /// The response that reports it.
    pub fn into_response(self) -> WebResponse {
        let error = json!({
            "code": CODES[self.code as usize].0,
            "reason": self.reason,
            "message": self.message,
            "metadata": self.metadata,
        });
        let body = format!("{}\n", json!({ "error": error }));
        let mut response = response(self.http_status, "application/json", body.into());
        (response.headers_mut()).extend(self.header.map(|header| *header));
        response
    }
}

impl From<Status> for WebError {
    fn from(status: Status) -> Self {
        let info = status.get_details_error_info();
        let (reason, metadata) = (info.map(|it| (it.reason, it.metadata))).unwrap_or_default();
        let delay = (status.get_details_retry_info()).and_then(|it| it.retry_delay);
        Self {
            http_status: CODES[status.code() as usize].1,
            code: status.code(),
            reason: reason.into(),
            message: status.message().into(),
            metadata: BTreeMap::from_iter(metadata),
            header: delay.map(|delay| (header::RETRY_AFTER, (delay.as_secs() + 1).into()).into()),
        }
    }
}

impl From<ApiError> for WebError {
    fn from(error: ApiError) -> Self {
        Status::from(error).into()
    }
}

impl From<Refusal> for WebError {
    fn from(refusal: Refusal) -> Self {
        ApiError::from(refusal).into()
    }
}
