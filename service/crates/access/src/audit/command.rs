//! The audit line of a command that works on the store without a server.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path, process};

use rustix::process::{geteuid, getuid};

use super::{
    line::{Event, Line, OK, Subject},
    sink::{Sink, folder_of},
};

/// Appends one line to the audit log at `log`, or without one to standard error, and syncs it.
/// The identity is the Unix user. `action` is `backup`, `restore`, `reseal`, `init` or `recover`,
/// `path` is the file that it concerns, and `outcome` is `ok` or the reason for a failure.
///
/// # Errors
///
/// The log could not be opened, written or synced. The error names its path.
pub fn record_command(
    log: Option<&Path>,
    action: &str,
    path: Option<&Path>,
    outcome: &str,
) -> io::Result<()> {
    let identity = format!("uid:{}", getuid().as_raw());
    let peer = format!("pid:{}", process::id());
    let path = path.map(|path| std::path::absolute(path).unwrap_or_else(|_| path.into()));
    let path = path.as_deref().map(Path::to_string_lossy);
    let subject = path.as_deref().map_or(Subject::None, Subject::File);
    let line = Line {
        warns: outcome != OK,
        ..Line::new(&identity, &peer, Event::new(action, 0, outcome), subject)
    };
    append(log, &line.now()).map_err(|error| {
        let name = log.unwrap_or(Path::new("standard error")).display();
        io::Error::new(error.kind(), format!("the audit log, {name}: {error}"))
    })
}

fn append(log: Option<&Path>, line: &str) -> io::Result<()> {
    let created = log.filter(|log| fs::symlink_metadata(log).is_err());
    let mut sink = Sink::open(log)?;
    sink.queue(line);
    let output = sink.drain()?;
    // A server could not open a log that root had made, so the folder's owner gets it.
    if let Some(log) = created
        && geteuid().is_root()
    {
        let folder = fs::metadata(folder_of(log))?;
        output.give_to(folder.uid(), folder.gid()).ok();
    }
    output.sync()
}
