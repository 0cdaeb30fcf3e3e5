//! Counts who still connects without a post-quantum key exchange.

use std::{collections::BTreeMap, sync::Mutex};

use kempool_metrics::{Kind, Metric, Sample};

use crate::lock;

/// The first this many identities get a series each. Later ones share [`OTHERS`].
const MAX_IDENTITIES: usize = 64;
const OTHERS: &str = "other";

#[derive(Default)]
pub(crate) struct ClassicalUse(Mutex<BTreeMap<String, u64>>);

impl ClassicalUse {
    pub(crate) fn count(&self, identity: &str) {
        let (mut counts, mut label) = (lock(&self.0), format!("{identity:.200}"));
        if counts.len() >= MAX_IDENTITIES && !counts.contains_key(&label) {
            label = OTHERS.into();
        }
        *counts.entry(label).or_default() += 1;
    }

    pub(crate) fn metric(&self) -> Metric {
        let mut counts = lock(&self.0).clone();
        // So that the metric is there before its first use.
        counts.entry(OTHERS.into()).or_default();
        let sample = |(label, count): (&String, &u64)| Sample::new(&[label], *count as f64);
        Metric {
            name: "kempool_classical_connections_total",
            help: "Connections of callers whose key exchange was not post-quantum.",
            kind: Kind::Counter,
            label_names: vec!["identity"],
            samples: counts.iter().map(sample).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identities_past_the_limit_share_one_series() {
        let used = ClassicalUse::default();
        for number in (0..100).chain([0]) {
            used.count(&format!("dns:{number}"));
        }
        let samples = used.metric().samples;
        assert_eq!(samples.len(), MAX_IDENTITIES + 1);
        assert!(samples.contains(&Sample::new(&["dns:0"], 2.0)));
        assert!(samples.contains(&Sample::new(&[OTHERS], 36.0)));
    }
}
