//! Where audit lines go, and where they wait while that fails.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind, Write},
    mem,
    os::{
        fd::AsFd,
        unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown},
    },
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use rustix::event::{PollFd, PollFlags, poll};

const MAX_WAITING_BYTES: usize = 16 << 20;
/// The limit on one wait for a pipe's reader, after which the log counts as failing.
const PIPE_WAIT: Duration = Duration::from_secs(2);
/// What a pipe that has room takes whole and without blocking: Linux's `PIPE_BUF`.
const PIPE_BYTES: usize = 4096;

/// An open log.
pub(super) struct Output {
    file: File,
    /// Otherwise it is a pipe, a socket or a device, which can stall and cannot be synced.
    is_regular: bool,
    /// Its device and inode.
    place: (u64, u64),
}

impl Output {
    fn of(file: File) -> io::Result<Arc<Self>> {
        let about = file.metadata()?;
        Ok(Arc::new(Self {
            file,
            is_regular: about.is_file(),
            place: (about.dev(), about.ino()),
        }))
    }

    fn append_to(path: &Path) -> io::Result<Arc<Self>> {
        let mut options = OpenOptions::new();
        let output = Self::of(options.append(true).create(true).mode(0o600).open(path)?)?;
        // A new file's lines are on disk only once its name is. The folder may be unreadable.
        (File::open(folder_of(path)).and_then(|folder| folder.sync_all())).ok();
        Ok(output)
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        match self.is_regular {
            true => self.file.sync_data(),
            false => Ok(()),
        }
    }

    pub(super) fn give_to(&self, user: u32, group: u32) -> io::Result<()> {
        fchown(&self.file, Some(user), Some(group))
    }

    /// Writes some of the bytes. A pipe gets whole lines, so that no other writer's come between.
    fn write(&self, mut bytes: &[u8], until: Instant) -> io::Result<usize> {
        if !self.is_regular {
            let left = until.saturating_duration_since(Instant::now());
            let left = left.try_into().map_err(io::Error::other)?;
            if poll(&mut [PollFd::new(&self.file, PollFlags::OUT)], Some(&left))? == 0 {
                let problem = format!("its reader is over {PIPE_WAIT:?} behind");
                return Err(io::Error::new(ErrorKind::TimedOut, problem));
            }
            bytes = &bytes[..bytes.len().min(PIPE_BYTES)];
            if let Some(last) = bytes.iter().rposition(|&byte| byte == b'\n') {
                bytes = &bytes[..=last];
            }
        }
        (&self.file).write(bytes)
    }
}

pub(super) struct Sink {
    /// `None` means standard error.
    path: Option<PathBuf>,
    output: Arc<Output>,
    waiting: Vec<u8>,
    rotated: bool,
}

impl Sink {
    pub(super) fn open(path: Option<&Path>) -> io::Result<Self> {
        let output = match path {
            Some(path) if is_another_kind(path) => {
                let problem = "the file is not a log, so nothing is added to it";
                return Err(io::Error::new(ErrorKind::InvalidData, problem));
            }
            Some(path) => Output::append_to(path)?,
            None => Output::of(io::stderr().as_fd().try_clone_to_owned()?.into())?,
        };
        // A line that a crash or a full disk cut short must not spoil the next one.
        let is_torn = output.is_regular && path.and_then(last_byte).is_some_and(|it| it != b'\n');
        Ok(Self {
            path: path.map(PathBuf::from),
            output,
            waiting: Vec::from_iter(is_torn.then_some(b'\n')),
            rotated: false,
        })
    }

    /// Adds lines to those that wait. False if too many do.
    pub(super) fn queue(&mut self, lines: &str) -> bool {
        let has_room = self.waiting.len() < MAX_WAITING_BYTES;
        if has_room {
            self.waiting.extend_from_slice(lines.as_bytes());
        }
        has_room
    }

    /// Replaces the end of the last line, if none of that end has been written.
    pub(super) fn amend(&mut self, old: &str, new: &str) -> bool {
        let is_waiting = self.waiting.ends_with(old.as_bytes());
        if is_waiting {
            self.waiting.truncate(self.waiting.len() - old.len());
            self.waiting.extend_from_slice(new.as_bytes());
        }
        is_waiting
    }

    /// Whether a new file has been opened since this was last asked.
    pub(super) fn take_rotation(&mut self) -> bool {
        mem::take(&mut self.rotated)
    }

    /// Writes what waits, and gives where it went. Exactly what was not written goes on waiting, so
    /// no line is torn or doubled.
    pub(super) fn drain(&mut self) -> io::Result<Arc<Output>> {
        // Follows a rotation, with no signal needed.
        if let Some(path) = &self.path
            && !fs::metadata(path).is_ok_and(|file| (file.dev(), file.ino()) == self.output.place)
        {
            self.output = Output::append_to(path)?;
            self.rotated = true;
        }
        let (mut written, until) = (0, Instant::now() + PIPE_WAIT);
        let outcome = loop {
            if written == self.waiting.len() {
                break Ok(Arc::clone(&self.output));
            }
            match self.output.write(&self.waiting[written..], until) {
                Ok(0) => break Err(ErrorKind::WriteZero.into()),
                Ok(count) => written += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => break Err(error),
            }
        };
        self.waiting.drain(..written);
        outcome
    }
}

pub(super) fn folder_of(path: &Path) -> &Path {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
    folder.unwrap_or(Path::new("."))
}

/// A mistyped path could name a master key or a database. `/dev/stdout` may lead to any text.
fn is_another_kind(path: &Path) -> bool {
    let mut byte = [0];
    let is_stream = path.starts_with("/dev") || path.starts_with("/proc");
    !is_stream
        && path.is_file()
        && File::open(path).is_ok_and(|file| file.read_exact_at(&mut byte, 0).is_ok())
        && !matches!(byte[0], b'{' | b'\n')
}

fn last_byte(path: &Path) -> Option<u8> {
    let (file, mut byte) = (File::open(path).ok()?, [0]);
    let last = file.metadata().ok()?.len().checked_sub(1)?;
    file.read_exact_at(&mut byte, last).ok().map(|()| byte[0])
}
