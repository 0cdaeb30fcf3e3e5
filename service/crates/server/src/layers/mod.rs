//! The steps that every call takes on its way to a service. `router.rs` puts them in order.

pub(crate) mod arrivals;
pub(crate) mod authorisation;
pub(crate) mod deadline;
pub(crate) mod held;
pub(crate) mod request_id;

use tonic::{body::Body, codegen::http};

pub(crate) type GrpcRequest = http::Request<Body>;
/// One that reports an error in its head also has that `Status` among its extensions.
pub(crate) type GrpcResponse = http::Response<Body>;
