//! Writes to a pipe, a socket or a terminal, whose reader may stall for ever.
//!
//! Another writer can take the room that `poll` has just reported, so even then a write may block.
//! It is therefore made on a thread of its own, and is waited for only so long.

use std::{
    fs::File,
    io::{self, ErrorKind, Write},
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
    time::{Duration, Instant},
};

use rustix::event::{PollFd, PollFlags, poll};

/// The limit on one wait for a pipe's reader, after which the log counts as failing.
pub(super) const PIPE_WAIT: Duration = Duration::from_secs(2);
/// What a pipe takes whole, so that no other writer's bytes come between: Linux's `PIPE_BUF`.
const PIPE_BYTES: usize = 4096;

fn stalled() -> io::Error {
    let problem = format!("its reader is over {PIPE_WAIT:?} behind");
    io::Error::new(ErrorKind::TimedOut, problem)
}

pub(super) fn wait_for_room(file: &File, until: Instant) -> io::Result<()> {
    let left = until.saturating_duration_since(Instant::now());
    let left = left.try_into().map_err(io::Error::other)?;
    match poll(&mut [PollFd::new(file, PollFlags::OUT)], Some(&left))? {
        0 => Err(stalled()),
        _ => Ok(()),
    }
}

pub(super) struct PipeWriter {
    chunks: SyncSender<Vec<u8>>,
    outcomes: Receiver<io::Result<usize>>,
    /// Whether the thread has a chunk whose outcome has not been taken.
    pub(super) is_busy: bool,
}

impl PipeWriter {
    pub(super) fn start(file: &File) -> io::Result<Self> {
        let (chunks, queue) = mpsc::sync_channel::<Vec<u8>>(1);
        let ((sender, outcomes), mut file) = (mpsc::sync_channel(1), file.try_clone()?);
        let write = move || (queue.iter()).try_for_each(|chunk| sender.send(file.write(&chunk)));
        thread::Builder::new()
            .name("audit-pipe".into())
            .spawn(write)?;
        Ok(Self {
            chunks,
            outcomes,
            is_busy: false,
        })
    }

    /// Writes some whole lines from the start of `bytes` to the file that it was started with.
    /// After a timeout, the next call must begin with the same bytes.
    pub(super) fn write(&mut self, file: &File, bytes: &[u8], until: Instant) -> io::Result<usize> {
        if !self.is_busy {
            wait_for_room(file, until)?;
            let chunk = &bytes[..bytes.len().min(PIPE_BYTES)];
            let last = chunk.iter().rposition(|&byte| byte == b'\n');
            let chunk = last.map_or(chunk, |last| &chunk[..=last]);
            self.chunks.send(chunk.into()).map_err(io::Error::other)?;
            self.is_busy = true;
        }
        let outcome = (self.outcomes.recv_timeout(PIPE_WAIT)).map_err(|_| stalled())?;
        self.is_busy = false;
        outcome
    }
}
