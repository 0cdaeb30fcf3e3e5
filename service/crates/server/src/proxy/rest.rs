//! REST as the server has it, turned into gRPC calls; and the proxy's own probes.

use std::time::{Duration, Instant};

use http_body_util::Full;
use hyper::{Request, Response, http::request::Parts};
use kempool_client::{Method, frame};
use percent_encoding::percent_decode_str;
use tokio::time::timeout;
use tonic::{Status, body::Body};

use super::upstream::{Upstream, passed_on};
use crate::{
    layers::request_id,
    web::{
        WebError, WebResponse,
        body::{BODY_TIME, MAX_BODY_BYTES, too_large, too_slow},
        error::response,
        guard,
        rest::Rpc,
        routes::{add_safety_headers, probe},
    },
};

pub(super) async fn answer(
    upstream: &Upstream,
    request: Request<Body>,
    is_on_loopback: bool,
) -> Response<Body> {
    let (mut head, body) = request.into_parts();
    let id = request_id::given_or_new(&head.headers);
    request_id::add_header(&mut head.headers, &id);
    let answer = route(upstream, &head, body, is_on_loopback).await;
    let mut response = answer.unwrap_or_else(WebError::into_response);
    add_safety_headers(response.headers_mut());
    request_id::add_header(response.headers_mut(), &id);
    response.map(|bytes| Body::new(Full::new(bytes)))
}

async fn route(
    upstream: &Upstream,
    head: &Parts,
    body: Body,
    is_on_loopback: bool,
) -> Result<WebResponse, WebError> {
    let read = timeout(BODY_TIME, upstream.buffers.read(body, MAX_BODY_BYTES)).await;
    let pieces = read.map_err(|_| too_slow())??.ok_or_else(too_large)?;
    guard::admit_to_proxy(head, is_on_loopback)?;
    let rpc = match &*percent_decode_str(head.uri.path()).decode_utf8_lossy() {
        "/healthz" => return probe(head, 200, "ok\n"),
        "/readyz" if upstream.is_ready().await => return probe(head, 200, "ready\n"),
        "/readyz" => return probe(head, 503, "no server answers\n"),
        route if route.starts_with("/v1/") => Rpc::find(route, &head.method)?,
        _ => {
            return Err(WebError::plain(
                404,
                "Not Found; a proxy has only /v1/ and probes",
            ));
        }
    };
    let json = (head.method == hyper::Method::POST).then(|| pieces.concat());
    let request = rpc.request(head.uri.query().unwrap_or_default(), json.as_deref())?;
    drop((json, pieces));

    let time = (request.timeout_millis).map_or(upstream.timeout, Duration::from_millis);
    let method = Method::new(&rpc.grpc_path()).with_headers(passed_on(&head.headers));
    let body = [upstream.buffers.hold(request.frame)];
    let reply = upstream.call(&method, &body, Instant::now() + time).await;
    let json = rpc.reply(&frame(&reply.map_err(Status::from)?.message));
    let json =
        json.ok_or_else(|| WebError::plain(500, "the reply could not be written as JSON"))?;
    Ok(response(
        200,
        "application/json",
        upstream.buffers.hold(json),
    ))
}
