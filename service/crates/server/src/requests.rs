//! Turns the API's messages into checked requests for the pool.

use kempool_algorithms::{Algorithm, Entropy, Input, Job, KeyForm, Offer, Operation, Secret};
use kempool_keys::UsableKey;
use kempool_pool::{Failure, Owner, Placement, Pool, Refused, Request};
use kempool_proto::v1::{self, decapsulate_request, encapsulate_request, operation};
use tokio::time::Instant;

use crate::{
    errors::ApiError,
    key_messages::duration,
    key_use::KeyUse,
    named::{self, Stored},
};

/// Checks the operations of one call or stream, and gives them their randomness.
pub(crate) struct Intake {
    entropy: Entropy,
    offer: Offer,
    /// For a batch, whose requests are submitted together.
    pub(crate) places: Option<Places>,
}

/// What is left of the places that the pool's queues had when a batch first needed each.
pub(crate) struct Places {
    owner: Owner,
    left: Vec<((&'static Algorithm, Operation), usize)>,
}

impl Places {
    pub(crate) fn new(owner: Owner) -> Self {
        let left = Vec::new();
        Self { owner, left }
    }

    /// The count for one queue. A place is taken only by an operation that proves well-formed.
    fn of(&mut self, pool: &Pool, queue: (&'static Algorithm, Operation)) -> &mut usize {
        let known = self.left.iter().position(|(other, _)| *other == queue);
        let index = known.unwrap_or_else(|| {
            let places = pool.places(self.owner, queue.0, queue.1);
            self.left.push((queue, places));
            self.left.len() - 1
        });
        &mut self.left[index].1
    }
}

impl Intake {
    pub(crate) fn new(offer: Offer) -> Self {
        Self {
            entropy: Entropy::default(),
            offer,
            places: None,
        }
    }

    /// The request for an operation read at `now`. A refusal is counted in `pool`'s metrics, and
    /// recorded as the outcome of `key_use`.
    pub(crate) fn request(
        &mut self,
        pool: &Pool,
        (operation, stored, key_use): (v1::Operation, Stored, &mut KeyUse),
        ticket: u64,
        now: Instant,
        deadline: Instant,
    ) -> Result<Request, ApiError> {
        let Some(request) = operation.request else {
            pool.count_refusal(None, None, Refused::Invalid);
            return Err(ApiError::missing(
                "request",
                "keygen, encapsulate or decapsulate",
            ));
        };
        let (kind, name, placement) = match &request {
            operation::Request::Keygen(r) => (Operation::Keygen, &r.algorithm, r.placement),
            operation::Request::Encapsulate(r) => (Operation::Encap, &r.algorithm, r.placement),
            operation::Request::Decapsulate(r) => (Operation::Decap, &r.algorithm, r.placement),
        };
        if let Some(Ok(key)) = &stored {
            key_use.found(key);
        }
        let source = match (named::name_in(&request), name.as_str()) {
            (Some((_, 0)), _) if kind == Operation::Decap => Err(ApiError::missing(
                "key_version",
                "the version that encapsulation named, since a wrong one gives a wrong secret",
            )),
            (Some(_), name) => {
                named::checked(stored, name, self.offer).map(|key| (key.algorithm, Some(key)))
            }
            (None, "") => Err(ApiError::missing("algorithm", "a name such as ML-KEM-768")),
            (None, name) => (self.offer.find(name).map(|it| (it, None))).map_err(ApiError::from),
        };
        let known = source.as_ref().ok().map(|(algorithm, _)| *algorithm);
        let checked = || {
            let (algorithm, key) = source?;
            let mut placement = parse_placement(placement)?;
            if let (Some(key), operation::Request::Decapsulate(request)) = (&key, &request) {
                named::check_fingerprint(key, &request.key_fingerprint)?;
                placement = named::placement(key.hardware, placement)?;
            }
            let queue = (placement != Placement::Hardware).then_some((algorithm, kind));
            if self.places_in(pool, queue).is_some_and(|left| *left == 0) {
                return Err(Failure::QueueFull.into());
            }
            let request = Request {
                ticket,
                job: match &key {
                    Some(key) => self.stored_job(key, request)?,
                    None => self.job(algorithm, request)?,
                },
                placement,
                deadline: earlier(deadline, now, operation.timeout)?,
            };
            if let Some(left) = self.places_in(pool, queue) {
                *left -= 1;
            }
            Ok(request)
        };
        let checked: Result<_, ApiError> = checked();
        checked.inspect_err(|error| {
            key_use.fail(error);
            pool.count_refusal(known, Some(kind), error.refused());
        })
    }

    fn places_in(
        &mut self,
        pool: &Pool,
        queue: Option<(&'static Algorithm, Operation)>,
    ) -> Option<&mut usize> {
        Some(self.places.as_mut()?.of(pool, queue?))
    }

    fn stored_job(
        &mut self,
        key: &UsableKey,
        request: operation::Request,
    ) -> Result<Job, ApiError> {
        Ok(match request {
            operation::Request::Decapsulate(request) => key.decapsulation(request.ciphertext)?,
            _ => key.encapsulation(self.draw(key.algorithm.sizes.randomness)?)?,
        })
    }

    fn job(
        &mut self,
        algorithm: &'static Algorithm,
        request: operation::Request,
    ) -> Result<Job, ApiError> {
        let input = match request {
            operation::Request::Keygen(request) => Input::Keygen {
                seed: match request.seed {
                    Some(seed) => seed.into(),
                    None => (self.entropy.draw_seed(algorithm)).map_err(ApiError::no_randomness)?,
                },
                form: KeyForm::Usual,
            },
            operation::Request::Encapsulate(request) => {
                let Some(encapsulate_request::Key::PublicKey(public_key)) = request.key else {
                    return Err(ApiError::missing("public_key", "public_key or key_name"));
                };
                Input::Encap {
                    public_key: public_key.into(),
                    randomness: self.draw(algorithm.sizes.randomness)?,
                }
            }
            operation::Request::Decapsulate(request) => {
                let Some(decapsulate_request::Key::PrivateKey(private_key)) = request.key else {
                    return Err(ApiError::missing("private_key", "private_key or key_name"));
                };
                if request.key_version != 0 {
                    return Err(ApiError::invalid("key_version", "goes only with key_name"));
                }
                if !request.key_fingerprint.is_empty() {
                    let problem = "goes only with key_name";
                    return Err(ApiError::invalid("key_fingerprint", problem));
                }
                Input::Decap {
                    private_key: private_key.into(),
                    ciphertext: request.ciphertext,
                }
            }
        };
        Ok(Job::new(algorithm, input)?)
    }

    fn draw(&mut self, len: usize) -> Result<Secret, ApiError> {
        self.entropy.draw(len).map_err(ApiError::no_randomness)
    }
}

fn parse_placement(number: i32) -> Result<Placement, ApiError> {
    match v1::Placement::try_from(number) {
        Ok(v1::Placement::Unspecified) => Ok(Placement::Default),
        Ok(v1::Placement::Hardware) => Ok(Placement::Hardware),
        Ok(v1::Placement::Software) => Ok(Placement::Software),
        Err(_) => Err(ApiError::invalid(
            "placement",
            &format!("expected 0 (unspecified), 1 (hardware) or 2 (software), got {number}"),
        )),
    }
}

/// The earlier of the call's deadline and the operation's own.
fn earlier(
    deadline: Instant,
    now: Instant,
    timeout: Option<prost_types::Duration>,
) -> Result<Instant, ApiError> {
    Ok(match timeout {
        Some(timeout) => now + duration("timeout", timeout)?.min(deadline - now),
        None => deadline,
    })
}
