//! The timing of fetches, on a paused clock, and the limits. `tests/access/test_access_tokens.py`
//! has real tokens and a real issuer.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::{Duration, UNIX_EPOCH},
};

use jsonwebtoken::{Algorithm, Header};
use kempool_access::Cause;
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};

use super::*;
use crate::{
    fetch::discover,
    key_set::KeySet,
    rotation::{FETCH_PAUSE, FETCH_TIME, MAX_KEY_AGE, MAX_WAITING_CALLS},
};

const REFRESH: Duration = Duration::from_secs(300);
const MOMENT: Duration = Duration::from_millis(10);

fn jwk(id: &str) -> Value {
    json!({"kty": "OKP", "crv": "Ed25519", "x": "A".repeat(43), "kid": id})
}

fn key_set(keys: impl IntoIterator<Item = Value>) -> KeySet {
    KeySet::read(&json!({"keys": Vec::from_iter(keys)})).unwrap()
}

fn header(id: &str) -> Header {
    Header {
        kid: Some(id.into()),
        ..Header::new(Algorithm::EdDSA)
    }
}

/// An issuer that answers in a moment with the keys of these names, or for `None` never answers.
struct Rig {
    published: Mutex<Option<Vec<&'static str>>>,
    fetches: AtomicUsize,
    keys: Arc<IssuerKeys>,
}

impl Rig {
    fn start(names: &[&'static str]) -> Arc<Self> {
        let rig = Arc::new(Self {
            published: Mutex::new(Some(names.to_vec())),
            fetches: AtomicUsize::new(0),
            keys: IssuerKeys::new(),
        });
        let shared = Arc::clone(&rig);
        let fetch = move || {
            shared.fetches.fetch_add(1, Relaxed);
            let names = shared.published.lock().unwrap().clone();
            async move {
                sleep(if names.is_some() { MOMENT } else { REFRESH }).await;
                Ok(key_set(names.unwrap().into_iter().map(jwk)))
            }
        };
        tokio::spawn(Arc::clone(&rig.keys).follow(fetch, REFRESH));
        rig
    }

    fn publish(&self, names: Option<&[&'static str]>) {
        *self.published.lock().unwrap() = names.map(<[_]>::to_vec);
    }

    async fn has(&self, name: &str) -> Result<bool, Cause> {
        let looked = self.keys.look_for(&header(name)).await;
        looked.map_err(|refusal| refusal.cause)?;
        Ok(self.keys.find(&header(name)).is_some())
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_is_published_during_a_fetch_is_found_by_the_next() {
    let rig = Rig::start(&["old"]);
    sleep(MOMENT / 2).await;
    rig.publish(Some(&["old", "new"]));
    assert_eq!(rig.has("new").await, Ok(true));
    assert_eq!(rig.fetches.load(Relaxed), 2);
}

#[tokio::test(start_paused = true)]
async fn a_crowd_with_unknown_keys_gets_one_fetch_in_each_pause_and_a_limited_wait() {
    let (rig, mut crowd) = (Rig::start(&["a"]), JoinSet::new());
    for _ in 0..MAX_WAITING_CALLS {
        let rig = Arc::clone(&rig);
        crowd.spawn(async move { while rig.has("absent").await == Ok(false) {} });
    }
    sleep(10 * FETCH_PAUSE).await;
    assert_eq!(rig.fetches.load(Relaxed), 10);
    assert_eq!(rig.has("absent").await, Err(Cause::IssuerUnavailable));
    assert!(crowd.try_join_next().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_refresh_withdraws_only_the_keys_that_are_gone() {
    let rig = Rig::start(&["a", "b"]);
    sleep(REFRESH).await;
    let [a, b] = ["a", "b"].map(|name| rig.keys.find(&header(name)).unwrap());
    rig.publish(Some(&["b"]));
    sleep(3 * MOMENT).await;
    assert_eq!([a, b].map(|key| *key.is_withdrawn.borrow()), [true, false]);
    assert_eq!(rig.fetches.load(Relaxed), 2);
}

#[tokio::test(start_paused = true)]
async fn keys_outlast_a_silent_issuer_by_a_day() {
    let rig = Rig::start(&["a"]);
    assert_eq!(rig.has("a").await, Ok(true));
    rig.publish(None);
    assert_eq!(rig.has("b").await, Err(Cause::IssuerUnavailable));
    sleep(MAX_KEY_AGE - REFRESH).await;
    assert_eq!(rig.has("a").await, Ok(true));
    sleep(2 * REFRESH).await;
    assert_eq!(rig.has("a").await, Err(Cause::IssuerUnavailable));
    rig.publish(Some(&["a"]));
    sleep(2 * (FETCH_TIME + FETCH_PAUSE)).await;
    assert_eq!(rig.has("a").await, Ok(true));
}

#[test]
fn only_public_keys_for_signatures_count() {
    let with = |name: &str, value: Value| {
        let mut key = jwk("a");
        key[name] = value;
        key
    };
    let unusable = [
        json!({"kty": "oct", "k": "c2VjcmV0", "kid": "a"}),
        json!("text"),
        with("use", json!("enc")),
        with("key_ops", json!(["deriveKey"])),
        with("alg", json!("RS256")),
        with("crv", json!("X25519")),
        with("x", json!("!")),
    ];
    assert_eq!(key_set(unusable).len(), 0);
    assert!(KeySet::read(&json!({"keys": vec![jwk("a"); 257]})).is_err());

    let nameless = Header::new(Algorithm::EdDSA);
    assert!(key_set([jwk("a")]).find(&nameless).is_some());
    assert!(key_set([jwk("a"), jwk("b")]).find(&nameless).is_none());
}

#[test]
fn the_cache_is_bounded_and_loses_expired_tokens_first() {
    let key = key_set([jwk("a")]).find(&header("a")).unwrap();
    let [live, expired] = [SystemTime::now() + REFRESH, UNIX_EPOCH]
        .map(|expiry| Arc::new(Verified::new(String::new(), expiry, Arc::clone(&key))));
    let mut cache = HashMap::new();
    for number in 0..4 * MAX_REMEMBERED {
        let is_expired = number < MAX_REMEMBERED / 2;
        let header = format!("Bearer {number}");
        let digest = Token::from_header(header.as_bytes()).unwrap().digest();
        remember(
            &mut cache,
            digest,
            if is_expired { &expired } else { &live },
        );
        assert!(cache.len() <= MAX_REMEMBERED);
        if number == MAX_REMEMBERED {
            assert_eq!(cache.len(), MAX_REMEMBERED / 2 + 1);
            assert_eq!(Arc::strong_count(&expired), 1);
        }
    }
}

#[test]
fn discovery_leads_only_to_the_issuers_own_host_and_port() {
    let issuer = "https://localhost";
    let own = kempool_https::Url::parse(issuer).unwrap();
    for (keys, is_followed) in [
        ("https://localhost/keys", true),
        ("https://LOCALHOST:443/keys?v=2", true),
        ("https://localhost:444/keys", false),
        ("https://localhost:99999/keys", false),
        ("http://localhost:443/keys", false),
        ("https://127.0.0.1/keys", false),
        ("https://localhost@127.0.0.1/keys", false),
        ("https://localhost:443@localhost/keys", false),
        ("/keys", false),
    ] {
        let document = json!({"issuer": issuer, "jwks_uri": keys});
        let found = discover(&document, issuer, &own);
        assert_eq!(found.is_ok(), is_followed, "{keys}");
        assert!(discover(&document, "https://localhost/other", &own).is_err());
    }
}
