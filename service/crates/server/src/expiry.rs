//! Ends a streamed reply at its caller's deadline, for callers that do not hang up by themselves.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use hyper::body::{Body as HttpBody, Bytes, Frame};
use kempool_pool::Failure;
use tokio::time::{Instant, Sleep, sleep_until};
use tonic::{Status, body::Body, codegen::http::HeaderMap};

use crate::errors::ApiError;

/// `body`, cut short with `DEADLINE_EXCEEDED` once it has nothing to send and `deadline` is past.
pub(crate) fn until(deadline: Instant, body: Body) -> Body {
    Body::new(Expiring {
        body,
        deadline,
        timer: None,
    })
}

struct Expiring {
    body: Body,
    deadline: Instant,
    /// Set at the first wait, so that a reply that is whole already needs none.
    timer: Option<Pin<Box<Sleep>>>,
}

impl HttpBody for Expiring {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let this = self.get_mut();
        if let Poll::Ready(next) = Pin::new(&mut this.body).poll_frame(context) {
            return Poll::Ready(next);
        }
        let timer = (this.timer).get_or_insert_with(|| Box::pin(sleep_until(this.deadline)));
        ready!(timer.as_mut().poll(context));
        // Dropping the reply drops its work.
        this.body = Body::empty();
        let mut trailers = HeaderMap::new();
        let added = Status::from(ApiError::from(Failure::Deadline)).add_header(&mut trailers);
        Poll::Ready(Some(added.map(|()| Frame::trailers(trailers))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
