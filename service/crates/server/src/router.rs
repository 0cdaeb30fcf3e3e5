//! Gives each call its terms, and hands it to its service.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http_body_util::Limited;
use kempool_access::{Principal, Right};
use kempool_algorithms::quoted;
use kempool_keys::Keys;
use kempool_pool::{Failure, Owner, Pool};
use kempool_proto::v1::{
    self, kem_service_server::KemServiceServer, key_service_server::KeyServiceServer,
    pool_service_server::PoolServiceServer,
};
use kempool_settings::{Limits, Settings};
use prost::Message;
use prost_types::FileDescriptorSet;
use tokio::{
    sync::watch,
    time::{Instant, timeout_at},
};
use tonic::{
    Status,
    body::Body,
    codegen::{BoxFuture, Service, http},
    server::NamedService,
};
use tonic_health::{
    ServingStatus,
    pb::health_server::HealthServer,
    server::{HealthReporter, HealthService},
};

use crate::{
    arrivals::Arrivals,
    boards::Boards,
    errors::ApiError,
    expiry,
    holdings::{Account, CALL_BYTES},
    kem::Kem,
    key_service::KeyService,
    rights,
    visitor::Visitor,
};

type HttpRequest = http::Request<Body>;
type HttpResponse = http::Response<Body>;
type Handler = Box<dyn Fn(HttpRequest) -> BoxFuture<HttpResponse, Infallible> + Send + Sync>;

const VALID: &str = "the descriptors were compiled with this program";

/// What a call may do, and until when.
#[derive(Clone)]
pub(crate) struct Terms {
    /// The client's deadline, or the limit on a call's time if that comes first.
    pub(crate) deadline: Instant,
    /// Whether the caller has the diagnostics right.
    pub(crate) diagnostics: bool,
    /// Whose prepared keys it shares: its identity's, or on loopback its connection's.
    pub(crate) owner: Owner,
    /// What that owner holds of the server's memory.
    pub(crate) account: Arc<Account>,
    /// Who calls.
    pub(crate) principal: Arc<Principal>,
    /// Turns true once the caller's certificate no longer holds.
    pub(crate) lapsed: watch::Receiver<bool>,
    client_deadline: Option<Instant>,
}

impl Terms {
    pub(crate) fn of<T>(request: &tonic::Request<T>) -> Self {
        let terms = request.extensions().get().cloned();
        terms.expect("the router gives every call its terms")
    }

    /// The deadline of work that arrives at `now`, on a stream that may itself last for ever.
    pub(crate) fn deadline_from(&self, now: Instant, limit: Duration) -> Instant {
        self.client_deadline
            .map_or(now + limit, |deadline| deadline.min(now + limit))
    }
}

pub(crate) struct Router {
    services: Vec<(&'static str, Handler)>,
    health: HealthReporter,
    arrivals: Arc<Arrivals>,
    pub(crate) limits: Limits,
}

impl Router {
    pub(crate) fn new(settings: &Settings, pool: &Arc<Pool>, keys: Option<Arc<Keys>>) -> Self {
        let limits = settings.limits;
        let health = HealthReporter::new();
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(v1::FILE_DESCRIPTOR_SET)
                .register_file_descriptor_set(error_descriptors())
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let kem = KemServiceServer::new(Kem {
            pool: Arc::clone(pool),
            keys: keys.clone(),
            limits,
            offer: settings.research_algorithms,
        });
        let keys = KeyService::new(Arc::clone(pool), settings.research_algorithms, keys);
        let services = vec![
            route(kem.max_decoding_message_size(limits.request_bytes)),
            route(KeyServiceServer::new(keys)),
            route(PoolServiceServer::new(Boards(Arc::clone(pool)))),
            route(HealthServer::new(HealthService::from_health_reporter(
                health.clone(),
            ))),
            route(reflection().build_v1().expect(VALID)),
            route(reflection().build_v1alpha().expect(VALID)),
        ];
        Self {
            services,
            health,
            arrivals: Arrivals::new(limits.arriving_bytes, limits.request_bytes),
            limits,
        }
    }

    /// Sets the health of the server as a whole, and of each service.
    pub(crate) async fn set_health(&self, status: ServingStatus) {
        for name in self.health_names() {
            self.health.set_service_status(name, status).await;
        }
    }

    /// Ends every open health `Watch`, which would otherwise hold a stopping server up.
    pub(crate) async fn end_watches(&self) {
        let mut health = self.health.clone();
        for name in self.health_names() {
            health.clear_service_status(name).await;
            (health.set_service_status(name, ServingStatus::NotServing)).await;
        }
    }

    fn health_names(&self) -> impl Iterator<Item = &'static str> {
        self.services.iter().map(|(name, _)| *name).chain([""])
    }

    pub(crate) async fn call(&self, mut request: HttpRequest, visitor: &Visitor) -> HttpResponse {
        let (start, uri) = (Instant::now(), request.uri().clone());
        // A gRPC error has HTTP's status 200, which any other client would take for success.
        let kind = request.headers().get(http::header::CONTENT_TYPE);
        if !kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc")) {
            let mut response = HttpResponse::new(Body::empty());
            *response.status_mut() = http::StatusCode::UNSUPPORTED_MEDIA_TYPE;
            return response;
        }
        let name = uri.path().split('/').nth(1).unwrap_or_default();
        let Some((_, handler)) = self.services.iter().find(|(service, _)| *service == name) else {
            return Status::unimplemented(format!("unknown service {}", quoted(name))).into_http();
        };
        let principal = &visitor.principal;
        // Browsers speak HTTP/2 over TLS too, and put this header on every POST.
        let admitted = match request.headers().contains_key("origin") {
            true => Some(Err(rights::cross_site(
                principal,
                uri.path(),
                "a gRPC call has no Origin",
            ))),
            false if request.method() == http::Method::POST => rights::call(principal, uri.path()),
            false => None,
        };
        let admission = match admitted {
            Some(Ok(admission)) => admission,
            Some(Err(refusal)) => return Status::from(ApiError::from(refusal)).into_http(),
            None => {
                let problem = format!("unknown method {}", quoted(uri.path()));
                return Status::unimplemented(problem).into_http();
            }
        };
        if let rights::Admission::Hearing(_) = admission {
            request = request.map(|body| Body::new(Limited::new(body, rights::HEARING_BYTES)));
        }
        // A server that is full is still healthy.
        let exempt = uri.path() == "/grpc.health.v1.Health/Check";
        let claim = match visitor.account.claim(if exempt { 0 } else { CALL_BYTES }) {
            Ok(claim) => claim,
            Err(error) => return Status::from(error).into_http(),
        };
        let timeout = request
            .headers()
            .get("grpc-timeout")
            .and_then(|t| parse_timeout(t.as_bytes()));
        let client_deadline = timeout.and_then(|timeout| start.checked_add(timeout));
        let mut terms = Terms {
            deadline: start,
            diagnostics: principal.may(Right::Diagnostics),
            owner: visitor.owner,
            account: Arc::clone(&visitor.account),
            principal: Arc::clone(principal),
            lapsed: visitor.lapsed.clone(),
            client_deadline,
        };
        let deadline = terms.deadline_from(start, self.limits.call_time);
        terms.deadline = deadline;
        request.extensions_mut().insert(terms);
        let request = request.map(|body| self.arrivals.meter(body));

        // The limit covers reading the request too. A stream's headers are ready at once.
        let Ok(Ok(mut response)) = timeout_at(deadline, handler(request)).await else {
            return Status::from(ApiError::from(Failure::Deadline)).into_http();
        };
        if let Some(deadline) = client_deadline {
            response = response.map(|body| expiry::until(deadline, body));
        }
        let status = Status::from_header_map(response.headers());
        if let rights::Admission::Hearing(right) = admission
            && status.as_ref().map(Status::code) != Some(tonic::Code::PermissionDenied)
            && let Err(refusal) = principal.check(right)
        {
            return Status::from(ApiError::from(refusal)).into_http();
        }
        tracing::debug!(
            method = quoted(uri.path()).trim_matches('"'),
            code = ?status.as_ref().map_or(tonic::Code::Ok, Status::code),
            micros = start.elapsed().as_micros() as u64,
            "call"
        );
        let oversized = |status| ApiError::oversized(&status, self.limits.request_bytes);
        match status
            .filter(|_| name == v1::kem_service_server::SERVICE_NAME)
            .and_then(oversized)
        {
            Some(error) => Status::from(error).into_http(),
            None => claim.until_read(response),
        }
    }
}

/// The API's files and all that they import, as an encoded `FileDescriptorSet` with comments.
pub fn descriptors() -> Vec<u8> {
    [
        v1::FILE_DESCRIPTOR_SET,
        &error_descriptors().encode_to_vec(),
    ]
    .concat()
}

/// `google.rpc`'s files, under the paths by which others import them; tonic-types drops the folder.
fn error_descriptors() -> FileDescriptorSet {
    let mut set = FileDescriptorSet::decode(tonic_types::pb::FILE_DESCRIPTOR_SET).expect(VALID);
    for file in set
        .file
        .iter_mut()
        .filter(|file| file.package() == "google.rpc")
    {
        file.name = Some(format!(
            "google/rpc/{}",
            file.name().trim_start_matches("google/rpc/")
        ));
    }
    set
}

fn route<S>(service: S) -> (&'static str, Handler)
where
    S: Service<HttpRequest, Future = BoxFuture<HttpResponse, Infallible>>,
    S: NamedService + Clone + Send + Sync + 'static,
{
    // Generated services are always ready, so there is nothing to poll first.
    (
        S::NAME,
        Box::new(move |request| service.clone().call(request)),
    )
}

/// Reads a `grpc-timeout` header: up to eight digits and a unit.
fn parse_timeout(header: &[u8]) -> Option<Duration> {
    let (unit, digits) = header.split_last()?;
    let count: u32 = str::from_utf8(digits).ok()?.parse().ok()?;
    let unit = match unit {
        b'H' => Duration::from_secs(3600),
        b'M' => Duration::from_secs(60),
        b'S' => Duration::from_secs(1),
        b'm' => Duration::from_millis(1),
        b'u' => Duration::from_micros(1),
        b'n' => Duration::from_nanos(1),
        _ => return None,
    };
    Some(unit * count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timeouts_parse_in_every_unit() {
        let nanos = |header: &str| parse_timeout(header.as_bytes()).map(|time| time.as_nanos());
        let units = [
            3_600_000_000_000,
            60_000_000_000,
            1_000_000_000,
            1_000_000,
            1_000,
            1,
        ];
        for (unit, scale) in "HMSmun".chars().zip(units) {
            assert_eq!(nanos(&format!("99999999{unit}")), Some(99_999_999 * scale));
        }
        assert_eq!(
            ["", "S", "5", "5s", "-1S", "99999999999S"].map(nanos),
            [None; 6]
        );
    }
}
