//! A board that loads in one step, its steward, and servers that repeat their bids.

use std::{collections::BTreeMap, time::Duration};

use crate::{Absence, Bid, Catalogue, Facts, Name, Offer, Phase, Policy, Steward};

pub(super) const A: usize = 0;
pub(super) const B1: usize = 1;
pub(super) const B2: usize = 2;
const BITSTREAMS: [(&str, u32, u32); 3] = [("a", 1, 0b11), ("b", 2, 0b01), ("b", 2, 0b10)];
const TICK: Duration = Duration::from_millis(250);

/// What a server wants of a bitstream.
#[derive(Clone, Copy)]
pub(super) enum Demand {
    /// This many operations a second would use it.
    Rate(usize, u32),
    /// Hardware-placed work uses it, and waits whenever the board holds something else.
    Need(usize),
    /// Work has waited for it for this many seconds, even if the board holds it.
    Waiting(usize, u64),
}

pub(super) fn offer(index: usize) -> Offer {
    let (family, family_id, variants) = BITSTREAMS[index];
    Offer {
        name: Name {
            family_id,
            variants,
        },
        family: family.into(),
        label: family.into(),
    }
}

pub(super) fn catalogue() -> Catalogue {
    Catalogue {
        offers: [A, B1, B2].map(offer).into(),
        first: A,
        fixed: false,
    }
}

pub(super) fn policy() -> Policy {
    Policy {
        probation_jobs: 10,
        ..Policy::default()
    }
}

pub(super) struct World {
    pub(super) steward: Steward,
    pub(super) now: Duration,
    pub(super) facts: Facts,
    /// By server.
    pub(super) demands: BTreeMap<u64, Demand>,
    /// Whether the board gets a batch at each tick.
    pub(super) in_use: bool,
    /// The bitstream that fails to load.
    pub(super) broken: Option<usize>,
    /// Every load that was tried, and when it ended.
    pub(super) history: Vec<(Duration, usize)>,
    pub(super) resets: usize,
    held: usize,
    loading: Option<usize>,
}

impl World {
    pub(super) fn new() -> Self {
        Self::with(catalogue(), policy())
    }

    pub(super) fn with(catalogue: Catalogue, policy: Policy) -> Self {
        let mut world = Self {
            held: catalogue.first,
            steward: Steward::new(catalogue, policy, Duration::ZERO).unwrap(),
            now: Duration::ZERO,
            facts: Facts {
                phase: Phase::Ready,
                epoch: 1,
                working: false,
            },
            demands: BTreeMap::new(),
            in_use: false,
            broken: None,
            history: Vec::new(),
            resets: 0,
            loading: None,
        };
        world.review();
        world
    }

    pub(super) fn is_ready(&self) -> bool {
        self.facts.phase == Phase::Ready && self.absence().is_none()
    }

    pub(super) fn absence(&self) -> Option<Absence> {
        self.steward.absence().map(|(absence, _)| absence)
    }

    pub(super) fn reason(&self) -> String {
        self.steward.absence().unwrap().1
    }

    pub(super) fn tried(&self) -> Vec<usize> {
        self.history.iter().map(|(_, index)| *index).collect()
    }

    pub(super) fn resume(&mut self) {
        self.steward.resume(self.now);
    }

    /// Reports a fault of the present epoch.
    pub(super) fn fault(&mut self, wrong_answer: bool) {
        self.fault_in(self.facts.epoch, wrong_answer);
    }

    pub(super) fn fault_in(&mut self, epoch: u64, wrong_answer: bool) {
        if (self.steward).report_fault(self.facts, epoch, "it erred", wrong_answer, self.now) {
            self.resets += 1;
            self.facts.epoch += 1;
        }
    }

    pub(super) fn review(&mut self) {
        if let Some(index) = self.steward.review(self.facts, self.now) {
            assert_eq!(self.loading.replace(index), None, "one load at a time");
        }
    }

    /// Gives the bitstream that the board holds afterwards.
    pub(super) fn run(&mut self, seconds: u64) -> usize {
        (0..4 * seconds).for_each(|_| self.tick());
        self.held
    }

    pub(super) fn tick(&mut self) {
        self.now += TICK;
        if let Some(index) = self.loading.take() {
            self.history.push((self.now, index));
            let loaded = self.broken != Some(index);
            if loaded {
                (self.held, self.facts.phase) = (index, Phase::Ready);
                self.facts.epoch += 1;
            }
            self.steward.end_load(loaded, self.now);
            self.review();
        }
        for (server, demand) in &self.demands {
            let bids = vec![self.bid(*demand)];
            self.steward.hear(*server, bids, self.now).unwrap();
        }
        if self.in_use && self.is_ready() {
            self.steward.note_work(1);
        }
        self.review();
    }

    fn bid(&self, demand: Demand) -> Bid {
        let (index, rate, needed, waited) = match demand {
            Demand::Rate(index, rate) => (index, rate, false, None),
            Demand::Need(index) => (index, 1, true, (self.held != index).then_some(1)),
            Demand::Waiting(index, seconds) => (index, 0, false, Some(seconds)),
        };
        Bid {
            name: offer(index).name,
            rate: rate.into(),
            needed,
            waited: waited.map(Duration::from_secs),
        }
    }
}
