use std::sync::LazyLock;

use kempool_algorithms::{ALGORITHMS, Algorithm, Hardware, Job, Operation};

use crate::link::Bitstream;

/// An algorithm and an operation: the unit of queueing and of speed measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct JobKind(pub(crate) usize);

impl JobKind {
    pub(crate) const COUNT: usize = ALGORITHMS.len() * Operation::ALL.len();

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT).map(Self)
    }

    pub(crate) fn new(algorithm: &Algorithm, operation: Operation) -> Self {
        Self(algorithm.index() * Operation::ALL.len() + operation as usize)
    }

    pub(crate) fn of(job: &Job) -> Self {
        Self::new(job.algorithm(), job.operation())
    }

    pub(crate) fn algorithm(self) -> &'static Algorithm {
        &ALGORITHMS[self.0 / Operation::ALL.len()]
    }

    pub(crate) fn operation(self) -> Operation {
        Operation::ALL[self.0 % Operation::ALL.len()]
    }

    pub(crate) fn hardware(self) -> Option<&'static Hardware> {
        self.algorithm().hardware_for(self.operation())
    }

    pub(crate) fn runs_on(self, bitstream: Bitstream) -> bool {
        self.hardware().is_some_and(|it| bitstream.serves(it))
    }

    /// The first kind whose jobs are the same to a core as this one's.
    pub(crate) fn on_board(self) -> Self {
        static FIRST: LazyLock<Vec<JobKind>> = LazyLock::new(|| {
            let on_core = |kind: JobKind| {
                let hardware = kind.hardware()?;
                let mode = hardware.codec.mode(kind.algorithm());
                Some((hardware.family_id, hardware.variant, kind.operation(), mode))
            };
            let first = |kind| JobKind::all().find(|&other| on_core(other) == on_core(kind));
            JobKind::all().filter_map(first).collect()
        });
        FIRST[self.0]
    }
}

#[cfg(test)]
mod tests {
    use kempool_algorithms::find;

    use super::*;

    /// So a board's self-test runs both kinds of key generation, and each has its own speed.
    #[test]
    fn an_f_set_differs_from_its_size_in_key_generation_alone() {
        for operation in Operation::ALL {
            let [plain, f] = ["mceliece348864", "mceliece348864f"]
                .map(|name| JobKind::new(find(name).unwrap(), operation).on_board());
            assert_eq!(plain != f, operation == Operation::Keygen);
        }
    }
}
