//! One connection's events, summed between flushes.

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, Mutex},
};

use super::line::{Event, Line, Subject, timestamp};
use crate::{Certificate, Refusal, lock};

/// How many subjects one connection may gather between flushes. Past that, uses are written out
/// early, and refusals are summed under `*`, so that a caller without rights cannot fill the disk.
const MAX_USED: usize = 4096;
const MAX_REFUSED: usize = 256;
/// How many refused certificates of one address are told apart between flushes.
const MAX_CERTIFICATES: usize = 64;

struct Tally {
    event: Event,
    field: &'static str,
    count: u64,
    /// The first one's.
    request_id: Box<str>,
    /// For a refusal, what the first was told.
    refusal: Option<String>,
    certificate: Option<Box<Certificate>>,
}

type Tallies = HashMap<Box<str>, Vec<Tally>>;

/// One connection's events since the last flush, by their subjects' names.
pub(crate) struct Ledger {
    pub(crate) identity: Box<str>,
    peer: Box<str>,
    /// Whether the connection's key exchange was not post-quantum.
    is_classical: bool,
    tallies: Mutex<Tallies>,
}

/// The connection and the request that an event comes from.
#[derive(Clone, Copy)]
pub(crate) struct Origin<'a> {
    pub(crate) ledger: &'a Arc<Ledger>,
    /// Empty if there is no request.
    pub(crate) request_id: &'a str,
}

impl<'a> Origin<'a> {
    pub(crate) fn line(self, event: Event, subject: Subject<'a>) -> Line<'a> {
        Line {
            request_id: self.request_id,
            is_classical: self.ledger.is_classical,
            ..Line::new(&self.ledger.identity, &self.ledger.peer, event, subject)
        }
    }
}

impl Ledger {
    pub(crate) fn new(identity: &str, peer: &str, is_classical: bool) -> Arc<Self> {
        Arc::new(Self {
            identity: identity.into(),
            peer: peer.into(),
            is_classical,
            tallies: Mutex::default(),
        })
    }

    /// Counts an event on a key, if a like one has a tally.
    pub(super) fn repeat(&self, event: Event, key: &str) -> bool {
        let mut tallies = lock(&self.tallies);
        let alike = tallies.get_mut(key);
        let tally = alike.and_then(|all| all.iter_mut().find(|tally| tally.event == event));
        tally.map(|tally| tally.count += 1).is_some()
    }

    /// Counts an event, and calls `enlist` if it is the first since a flush. A ledger that is full
    /// gives its lines.
    pub(super) fn add(
        &self,
        event: Event,
        subject: Subject<'_>,
        refusal: Option<&Refusal>,
        request_id: &str,
        enlist: impl FnOnce(),
    ) -> Option<String> {
        let (field, mut name) = subject.parts();
        let mut tallies = lock(&self.tallies);
        if refusal.is_some() && tallies.len() >= MAX_REFUSED && !tallies.contains_key(name) {
            name = "*";
        }
        let mut certificate = refusal.and_then(|refusal| refusal.certificate.as_ref());
        if let Some(alike) = tallies.get_mut(name) {
            if alike.len() >= MAX_CERTIFICATES {
                let known = |tally: &Tally| tally.certificate.as_ref() == certificate;
                certificate = certificate.filter(|_| alike.iter().any(known));
            }
            let like = |tally: &&mut Tally| {
                (tally.event, tally.field, tally.certificate.as_ref())
                    == (event, field, certificate)
            };
            if let Some(tally) = alike.iter_mut().find(like) {
                tally.count += 1;
                return None;
            }
        }
        if tallies.is_empty() {
            enlist();
        }
        let alike = tallies.entry(name.into()).or_default();
        alike.push(Tally {
            event,
            field,
            count: 1,
            request_id: request_id.into(),
            refusal: refusal.map(|refusal| refusal.message.clone()),
            certificate: certificate.cloned(),
        });
        // A caller chooses the version too, so one name's list needs a limit as well.
        let is_full = alike.len() >= MAX_REFUSED || tallies.len() >= MAX_USED;
        drop(tallies);
        is_full.then(|| self.take_lines())
    }

    /// Empties it.
    pub(super) fn take_lines(&self) -> String {
        let (tallies, timestamp) = (mem::take(&mut *lock(&self.tallies)), timestamp());
        let all = (tallies.iter()).flat_map(|(name, all)| all.iter().map(move |one| (name, one)));
        let lines = all.map(|(name, tally)| Line {
            subject: (tally.field, name),
            count: tally.count,
            detail: tally.refusal.as_deref().unwrap_or_default(),
            certificate: tally.certificate.as_deref(),
            warns: tally.refusal.is_some(),
            request_id: &tally.request_id,
            is_classical: self.is_classical,
            ..Line::new(&self.identity, &self.peer, tally.event, Subject::None)
        });
        lines.map(|line| line.at(&timestamp)).collect()
    }
}
