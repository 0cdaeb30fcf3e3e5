//! The unary RPCs and their routes, read from the API's descriptors.

use std::{collections::HashMap, sync::LazyLock};

use hyper::Method;
use percent_encoding::percent_decode_str;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MethodDescriptor, SerializeOptions};

use super::{json::Json, message};
use crate::{
    descriptors::{VALID, descriptors},
    web::error::WebError,
};

/// What stands before a gRPC message: a flag for compression, and the length.
const PREFIX_BYTES: usize = 5;
const MAX_TIMEOUT_SECONDS: f64 = 86_400.0;

/// By routes such as `/v1/key/get-public-key`.
static RPCS: LazyLock<HashMap<String, Rpc>> = LazyLock::new(|| {
    let pool = DescriptorPool::decode(descriptors().as_slice()).expect(VALID);
    let mut rpcs = HashMap::new();
    for service in (pool.services()).filter(|it| it.package_name() == "kempool.v1") {
        for method in service.methods() {
            if method.is_client_streaming() || method.is_server_streaming() {
                continue;
            }
            let mut route = format!("/v1/{}/", service.name().trim_end_matches("Service"));
            for (index, letter) in method.name().char_indices() {
                route.extend((index > 0 && letter.is_ascii_uppercase()).then_some('-'));
                route.push(letter);
            }
            rpcs.insert(route.to_ascii_lowercase(), Rpc(method));
        }
    }
    rpcs
});

pub(crate) struct Rpc(MethodDescriptor);

/// A request as gRPC would have sent it.
pub(crate) struct Transcoded {
    pub(crate) frame: Vec<u8>,
    pub(crate) timeout_millis: Option<u64>,
}

impl Rpc {
    pub(crate) fn find(route: &str, method: &Method) -> Result<&'static Self, WebError> {
        let unknown = || WebError::plain(404, "Not Found; /docs lists the calls");
        let rpc = RPCS.get(route).ok_or_else(unknown)?;
        match (method, rpc.only_reads()) {
            (&Method::POST, _) | (&Method::GET, true) => Ok(rpc),
            (_, true) => Err(WebError::wrong_method("GET, POST")),
            (_, false) => Err(WebError::wrong_method("POST")),
        }
    }

    pub(crate) fn grpc_path(&self) -> String {
        format!("/{}/{}", self.0.parent_service().full_name(), self.0.name())
    }

    /// Whether GET may stand for POST: the call changes nothing, and carries no secret.
    fn only_reads(&self) -> bool {
        self.0.name().starts_with("Get") || self.0.name().starts_with("List")
    }

    /// A GET has no body, and its fields are in the query.
    pub(crate) fn request(&self, query: &str, body: Option<&[u8]>) -> Result<Transcoded, WebError> {
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        let (timeouts, fields): (Vec<_>, Vec<_>) = pairs
            .map(|pair| pair.split_once('=').unwrap_or((pair, "")))
            .map(|(name, value)| (unescape(name), unescape(value)))
            .partition(|(name, _)| name == "timeout");
        let timeout_millis = match timeouts.as_slice() {
            [] => None,
            [(_, text)] => Some(millis(text)?),
            _ => return Err(WebError::bad_field("timeout", "is given twice")),
        };
        let json = match (body, fields.first()) {
            (Some(_), Some((name, _))) => {
                let problem = "goes in the body of a POST, not in its URL";
                return Err(WebError::bad_field(name, problem));
            }
            (Some(body), None) => Json::parse(body)?,
            (None, _) => {
                let fields = fields.into_iter();
                Json::Object(Vec::from_iter(
                    fields.map(|(name, it)| (name, Json::String(it))),
                ))
            }
        };
        let message = message::read(&self.0.input(), json, "")?.encode_to_vec();
        Ok(Transcoded {
            frame: [&[0], &(message.len() as u32).to_be_bytes()[..], &message].concat(),
            timeout_millis,
        })
    }

    /// The JSON of a reply that is in gRPC's form.
    pub(crate) fn reply(&self, frame: &[u8]) -> Option<Vec<u8>> {
        let message = DynamicMessage::decode(self.0.output(), frame.get(PREFIX_BYTES..)?).ok()?;
        let options =
            (SerializeOptions::new().use_proto_field_name(true)).skip_default_fields(false);
        let mut json = serde_json::Serializer::new(Vec::with_capacity(frame.len() * 3 / 2));
        message.serialize_with_options(&mut json, &options).ok()?;
        Some(json.into_inner())
    }
}

fn unescape(text: &str) -> String {
    let text = text.replace('+', " ");
    percent_decode_str(&text).decode_utf8_lossy().into()
}

fn millis(text: &str) -> Result<u64, WebError> {
    match text.strip_suffix('s').unwrap_or(text).trim().parse::<f64>() {
        Ok(seconds) if seconds > 0.0 && seconds <= MAX_TIMEOUT_SECONDS => {
            Ok((seconds * 1e3) as u64)
        }
        _ => {
            let problem = format!("expected seconds, above 0 and up to {MAX_TIMEOUT_SECONDS}");
            Err(WebError::bad_field("timeout", &problem))
        }
    }
}
