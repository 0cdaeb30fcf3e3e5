//! Operations that name a stored key.

use std::{num::NonZero, sync::Arc};

use kempool_algorithms::{Offer, find};
use kempool_keys::{KeyError, Lookup, Lookups, UsableKey};
use kempool_pool::{Placement, Recompute};
use kempool_proto::v1::{self, decapsulate_request, encapsulate_request, operation::Request};
use kempool_store::{Fingerprint, HardwareUse};

use crate::errors::ApiError;

/// The result of looking up an operation's stored key, or `None` if there was no lookup.
pub(crate) type Stored = Option<Result<Arc<UsableKey>, KeyError>>;

/// The name in a request, and the version asked for.
pub(crate) fn name_in(request: &Request) -> Option<(&str, u32)> {
    match request {
        Request::Encapsulate(v1::EncapsulateRequest {
            key: Some(encapsulate_request::Key::KeyName(name)),
            ..
        }) => Some((name, 0)),
        Request::Decapsulate(v1::DecapsulateRequest {
            key: Some(decapsulate_request::Key::KeyName(name)),
            key_version,
            ..
        }) => Some((name, *key_version)),
        _ => None,
    }
}

/// Starts to look for the operation's key, if it names one in full and there is a store.
pub(crate) fn look_up(keys: Option<&mut Lookups<'_>>, operation: &v1::Operation) -> Option<Lookup> {
    let request = operation.request.as_ref()?;
    let (name, version) = name_in(request)?;
    Some(match request {
        Request::Decapsulate(_) => keys?.private_half(name, NonZero::new(version)?),
        _ => keys?.public_half(name),
    })
}

pub(crate) async fn arrival(lookup: Option<Lookup>) -> Stored {
    Some(lookup?.key().await)
}

/// Returns the key that was found, after checking that it has the algorithm that the request names,
/// if any.
pub(crate) fn checked(
    stored: Stored,
    algorithm: &str,
    offer: Offer,
) -> Result<Arc<UsableKey>, ApiError> {
    let key = stored.ok_or_else(ApiError::no_key_store)??;
    if !algorithm.is_empty() && find(algorithm)? != key.algorithm {
        let problem = format!(
            "the stored key's is {}, got {}",
            key.algorithm.name,
            find(algorithm)?.name
        );
        return Err(ApiError::invalid("algorithm", &problem));
    }
    offer.check(key.algorithm)?;
    Ok(key)
}

/// Refuses a key that is not the one whose fingerprint the request gives, if it gives one.
pub(crate) fn check_fingerprint(key: &UsableKey, given: &str) -> Result<(), ApiError> {
    if given.is_empty() {
        return Ok(());
    }
    let mut expected = Fingerprint::default();
    // The text is not repeated, since a shared secret in hex is easily put here by mistake.
    if given.len() != 2 * expected.len() || base16ct::mixed::decode(given, &mut expected).is_err() {
        let problem = match given.chars().count() {
            64 => "expected 64 hex digits, got other characters".into(),
            count => format!("expected 64 hex digits, got {count} characters"),
        };
        return Err(ApiError::invalid("key_fingerprint", &problem));
    }
    match expected == key.fingerprint {
        true => Ok(()),
        false => Err(ApiError::other_key(key.version)),
    }
}

/// Combines the caller's placement with the key's hardware flag, and refuses a conflict.
pub(crate) fn placement(hardware: HardwareUse, asked: Placement) -> Result<Placement, ApiError> {
    match (hardware, asked) {
        (HardwareUse::Never, Placement::Hardware) => Err(ApiError::misplaced(
            "the key was not made to allow hardware, so it never goes to a board",
        )),
        (HardwareUse::Require, Placement::Software) => Err(ApiError::misplaced(
            "the key was made to require hardware, so it never runs in software",
        )),
        (HardwareUse::Only, Placement::Software) => Err(ApiError::misplaced(
            "only boards can unwrap the key, so it never runs in software",
        )),
        (HardwareUse::Never, _) => Ok(Placement::Software),
        (HardwareUse::Require | HardwareUse::Only, _) => Ok(Placement::Hardware),
        (HardwareUse::Allow, _) => Ok(asked),
    }
}

/// The same, and whether the host may use the key to check a board's answer.
pub(crate) fn private_use(
    hardware: HardwareUse,
    asked: Placement,
) -> Result<(Placement, Recompute), ApiError> {
    let recompute = match hardware {
        HardwareUse::Only => Recompute::Never,
        HardwareUse::Require => Recompute::IfOneCore,
        _ => Recompute::AsNeeded,
    };
    Ok((placement(hardware, asked)?, recompute))
}
