//! Where the bytes of a file come from.

use std::{
    fmt,
    fs::File,
    io::{self, Read},
    path::Path,
    sync::Arc,
};

use zeroize::Zeroizing;

type Source = dyn Fn(&Path) -> io::Result<Vec<u8>> + Send + Sync;

/// Reads files. The default one opens them.
#[derive(Clone, Default)]
pub struct FileReader(Option<Arc<Source>>);

impl FileReader {
    /// For a process that cannot open the files, and is handed their bytes.
    pub fn new(source: impl Fn(&Path) -> io::Result<Vec<u8>> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(source)))
    }

    /// The file's first `limit` bytes.
    pub fn read(&self, path: &Path, limit: usize) -> io::Result<Zeroizing<Vec<u8>>> {
        // Room for any key or token, so that no copy is left behind as the buffer grows.
        let mut bytes = Zeroizing::new(Vec::with_capacity(16 << 10));
        match &self.0 {
            Some(source) => *bytes = source(path)?,
            None => drop((File::open(path)?.take(limit as u64)).read_to_end(&mut bytes)?),
        }
        bytes.truncate(limit);
        Ok(bytes)
    }

    /// False for a pipe, which can be read only once.
    pub fn can_read_again(&self, path: &Path) -> bool {
        self.0.is_some() || path.is_file()
    }
}

impl fmt::Debug for FileReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileReader").finish_non_exhaustive()
    }
}
