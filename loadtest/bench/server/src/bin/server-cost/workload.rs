//! The operations that are measured: through a server, and straight on the libraries.

use std::{hint::black_box, thread};

use aws_lc_rs::kem::{self as aws_lc, ML_KEM_768};
use kempool_algorithms::{Entropy, Input, Job, KeyForm, Output, PrivateKey, PublicKey, find};
use kempool_bench_server::Result;
use kempool_mceliece::{Library, SETS, Stream};
use kempool_proto::v1::{
    self, decapsulate_request, encapsulate_request::Key, key_service_client::KeyServiceClient,
    operation::Request, operation_result::Outcome,
};
use ml_kem::{Decapsulate, DecapsulationKey, EncapsulationKey, MlKem768};
use tonic::transport::Channel;

pub(crate) const ML_KEM: &str = "ML-KEM-768";
pub(crate) const MCELIECE: &str = "mceliece6960119";
/// The server caches no keys of callers, so reusing these is as costly as sending new ones.
const FRESH_KEYS: usize = 4096;
const CHECK_EVERY: usize = 101;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// Each to another public key than the ones near it.
    FreshEncap,
    StoredEncap,
    StoredDecap,
}

/// A library's call for one operation, by its number.
pub(crate) type Bare<'a> = Box<dyn Fn(usize) -> Option<()> + Sync + 'a>;

pub(crate) struct Workload {
    algorithm: &'static str,
    kind: Kind,
    keys: Vec<(PublicKey, PrivateKey)>,
    /// An encapsulation to the first key.
    sent: (Vec<u8>, Vec<u8>),
}

impl Workload {
    pub(crate) fn new(name: &'static str, kind: Kind) -> Result<Self> {
        let (algorithm, mut entropy) = (find(name)?, Entropy::default());
        let mut draw = |bytes| entropy.draw(bytes).map_err(|error| error.to_string());
        let mut keys: Vec<(PublicKey, _)> = Vec::new();
        while keys.is_empty() || kind == Kind::FreshEncap && keys.len() < FRESH_KEYS {
            let (seed, form) = (draw(algorithm.sizes.seed)?, KeyForm::Usual);
            if let Output::Keygen {
                public_key,
                private_key,
            } = Job::new(algorithm, Input::Keygen { seed, form })?.run()?
            {
                keys.push((public_key.into(), private_key.into()));
            }
        }
        let encap = Input::Encap {
            public_key: keys[0].0.clone(),
            randomness: draw(algorithm.sizes.randomness)?,
        };
        let Output::Encap {
            ciphertext,
            shared_secret,
        } = Job::new(algorithm, encap)?.run()?
        else {
            return Err("no encapsulation".into());
        };
        Ok(Self {
            algorithm: name,
            kind,
            keys,
            sent: (ciphertext, shared_secret.into_exposed()),
        })
    }

    /// Under the prefix that `kempool pki init` grants its client.
    fn key_name(&self) -> String {
        format!("client/{}/{}", self.algorithm, self.kind as u8)
    }

    /// Gives the server the key that the operations name, if they name one.
    pub(crate) async fn store(&self, channel: &Channel) -> Result<()> {
        if self.kind != Kind::FreshEncap {
            let request = v1::ImportKeyRequest {
                name: self.key_name(),
                algorithm: self.algorithm.into(),
                private_key: self.keys[0].1.expose().into(),
                ..Default::default()
            };
            KeyServiceClient::new(channel.clone())
                .import_key(request)
                .await?;
        }
        Ok(())
    }

    fn pair(&self, id: usize) -> &(PublicKey, PrivateKey) {
        &self.keys[id % self.keys.len()]
    }

    /// What an application would call in place of the server: AWS-LC through `aws-lc-rs`, or
    /// Classic McEliece's C.
    pub(crate) fn peer(&self) -> Result<Bare<'_>> {
        if let Some(set) = SETS.iter().find(|set| set.name == self.algorithm) {
            return Ok(Box::new(|id| {
                let coins = Stream::expanding(&id.to_le_bytes());
                used(Library::best().encap(set, &self.keys[0].0, coins)?)
            }));
        }
        let private = aws_lc::DecapsulationKey::generate(&ML_KEM_768)?;
        let public = private.encapsulation_key()?;
        let ciphertext = public.encapsulate()?.0.as_ref().to_vec();
        Ok(match self.kind {
            Kind::FreshEncap => Box::new(|id| {
                let key = aws_lc::EncapsulationKey::new(&ML_KEM_768, &self.pair(id).0).ok()?;
                used(key.encapsulate().ok()?)
            }),
            Kind::StoredEncap => Box::new(move |_| used(public.encapsulate().ok()?)),
            Kind::StoredDecap => {
                Box::new(move |_| used(private.decapsulate(ciphertext[..].into()).ok()?))
            }
        })
    }

    /// The crate `ml-kem`, which parses a stored key once, and is not charged for randomness.
    pub(crate) fn ml_kem(&self) -> Option<Bare<'_>> {
        let seed = self.keys[0].1.expose().try_into().ok()?;
        let private = DecapsulationKey::<MlKem768>::from_seed(seed);
        let encap = |key: &EncapsulationKey<MlKem768>| {
            used(key.encapsulate_deterministic(black_box(&[7; 32].into())))
        };
        Some(match self.kind {
            Kind::FreshEncap => Box::new(move |id| {
                encap(&EncapsulationKey::new(self.pair(id).0[..].try_into().ok()?).ok()?)
            }),
            Kind::StoredEncap => Box::new(move |_| encap(private.encapsulation_key())),
            Kind::StoredDecap => Box::new(move |_| {
                used(private.decapsulate(black_box(&self.sent.0[..]).try_into().ok()?))
            }),
        })
    }

    pub(crate) fn request(&self, id: usize) -> v1::EncapsulateRequest {
        v1::EncapsulateRequest {
            algorithm: self.algorithm.into(),
            key: Some(match self.kind {
                Kind::FreshEncap => Key::PublicKey(self.pair(id).0.to_vec()),
                _ => Key::KeyName(self.key_name()),
            }),
            ..Default::default()
        }
    }

    pub(crate) fn operation(&self, id: usize) -> v1::Operation {
        let request = match self.kind {
            Kind::StoredDecap => Request::Decapsulate(v1::DecapsulateRequest {
                key: Some(decapsulate_request::Key::KeyName(self.key_name())),
                key_version: 1,
                ciphertext: self.sent.0.clone(),
                ..Default::default()
            }),
            _ => Request::Encapsulate(self.request(id)),
        };
        v1::Operation {
            id: id as u64,
            request: Some(request),
            timeout: None,
        }
    }

    pub(crate) fn check_result(&self, result: v1::OperationResult) -> Result<()> {
        match result.outcome {
            Some(Outcome::Encapsulate(answer)) => self.check(result.id as usize, answer),
            Some(Outcome::Decapsulate(answer)) if answer.shared_secret == self.sent.1 => Ok(()),
            other => Err(format!("the server failed an operation: {other:?}").into()),
        }
    }

    /// Decapsulates a share of the answers.
    pub(crate) fn check(&self, id: usize, answer: v1::EncapsulateResponse) -> Result<()> {
        if !id.is_multiple_of(CHECK_EVERY) {
            return Ok(());
        }
        let decap = Input::Decap {
            private_key: self.pair(id).1.clone(),
            ciphertext: answer.ciphertext,
        };
        let expected = Output::Decap {
            shared_secret: answer.shared_secret.into(),
        };
        if Job::new(find(self.algorithm)?, decap)?.run()? != expected {
            return Err("the server gave a wrong secret".into());
        }
        Ok(())
    }
}

fn used<T>(value: T) -> Option<()> {
    black_box(value);
    Some(())
}

/// Makes `count` calls, shared among threads. Panics if one fails.
pub(crate) fn run_bare(call: &Bare<'_>, count: usize, threads: usize) {
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                (0..count / threads)
                    .try_for_each(call)
                    .expect("the input is valid")
            });
        }
    });
}
