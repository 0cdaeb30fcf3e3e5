//! Counts the messages that the proxy holds whole, so that its memory has a limit.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use http_body_util::BodyExt;
use hyper::body::Bytes;
use tonic::{Status, body::Body};

use crate::errors::ApiError;

/// Requests are refused while requests and unread replies together hold this much.
const MAX_HELD_BYTES: usize = 256 << 20;

#[derive(Clone, Default)]
pub(super) struct Buffers(Arc<AtomicUsize>);

struct Held<T: AsRef<[u8]>> {
    bytes: T,
    total: Arc<AtomicUsize>,
}

impl<T: AsRef<[u8]>> AsRef<[u8]> for Held<T> {
    fn as_ref(&self) -> &[u8] {
        self.bytes.as_ref()
    }
}

impl<T: AsRef<[u8]>> Drop for Held<T> {
    fn drop(&mut self) {
        self.total.fetch_sub(self.as_ref().len(), Relaxed);
    }
}

impl Buffers {
    /// Counts bytes until their last part is dropped.
    pub(super) fn hold(&self, bytes: impl AsRef<[u8]> + Send + 'static) -> Bytes {
        self.0.fetch_add(bytes.as_ref().len(), Relaxed);
        let total = Arc::clone(&self.0);
        Bytes::from_owner(Held { bytes, total })
    }

    pub(super) fn check_room(&self) -> Result<(), ApiError> {
        match self.0.load(Relaxed) <= MAX_HELD_BYTES {
            true => Ok(()),
            false => Err(ApiError::proxy_full(MAX_HELD_BYTES)),
        }
    }

    /// A request's body, in pieces. `None` if it has more than `limit` bytes.
    pub(super) async fn read(
        &self,
        mut body: Body,
        limit: usize,
    ) -> Result<Option<Vec<Bytes>>, Status> {
        let (mut pieces, mut size) = (Vec::new(), 0);
        loop {
            self.check_room()?;
            let Some(frame) = body.frame().await else {
                return Ok((size <= limit).then_some(pieces));
            };
            let data = frame?.into_data().unwrap_or_default();
            size += data.len();
            // What is too long is still read, since closing on it can cost the caller its reply.
            match size <= limit {
                true if data.is_empty() => {}
                true => pieces.push(self.hold(data)),
                false => pieces.clear(),
            }
        }
    }
}
