//! Notices when files have changed.

use std::{
    fs::File,
    hash::{DefaultHasher, Hasher},
    io::Read,
    path::PathBuf,
};

/// More than any of the files may have.
const MAX_FILE_BYTES: u64 = 32 << 20;

/// Files that are loaded together. They are compared by their contents, since Kubernetes and others
/// replace them by moving links, which changes no time stamp.
#[derive(Debug)]
pub struct FileWatch {
    paths: Vec<PathBuf>,
    /// Their digest when loading was last tried, and when they were last read.
    tried: u64,
    seen: u64,
}

impl FileWatch {
    /// To be made before the first load, so that no change falls between the two.
    pub fn new<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let paths = Vec::from_iter(paths.into_iter().cloned());
        let now = digest(&paths);
        Self {
            paths,
            tried: now,
            seen: now,
        }
    }

    /// Reads the files, and says whether they differ from the last reading.
    pub fn has_changed(&mut self) -> bool {
        self.seen = digest(&self.paths);
        std::mem::replace(&mut self.tried, self.seen) != self.seen
    }

    /// Reads the files. A change counts once two readings in a row agree.
    pub fn has_settled_on_a_change(&mut self) -> bool {
        let now = digest(&self.paths);
        let changed = now == self.seen && now != self.tried;
        self.seen = now;
        if changed {
            self.tried = now;
        }
        changed
    }
}

fn digest(paths: &[PathBuf]) -> u64 {
    let mut hasher = DefaultHasher::new();
    // A pipe can be read only once, and that is for the load.
    for path in paths.iter().filter(|path| path.is_file()) {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|it| it.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
        hasher.write_usize(read.unwrap_or(usize::MAX));
        hasher.write(&bytes);
    }
    hasher.finish()
}
