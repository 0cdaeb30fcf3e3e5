//! Ends a caller's streams when its certificate no longer holds.

use std::{
    future::pending,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use kempool_access::Principal;
use tokio_stream::Stream;
use tonic::Status;

use crate::{context::CallContext, errors::ApiError};

/// A reply stream that ends, with the reason, as soon as its caller is barred.
pub(crate) struct UntilRevoked<S> {
    replies: Option<S>,
    principal: Arc<Principal>,
    lapse: Pin<Box<dyn Future<Output = ()> + Send>>,
}

impl<S> UntilRevoked<S> {
    pub(crate) fn new(call: CallContext, replies: S) -> Self {
        let mut lapsed = call.lapsed;
        Self {
            replies: Some(replies),
            principal: call.principal,
            lapse: Box::pin(async move {
                if lapsed.wait_for(|lapsed| *lapsed).await.is_err() {
                    pending().await
                }
            }),
        }
    }
}

impl<T, S: Stream<Item = Result<T, Status>> + Unpin> Stream for UntilRevoked<S> {
    type Item = S::Item;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let Some(replies) = &mut this.replies else {
            return Poll::Ready(None);
        };
        if this.principal.barred().is_none() {
            if let Poll::Ready(next) = Pin::new(replies).poll_next(context) {
                return Poll::Ready(next);
            }
            ready!(this.lapse.as_mut().poll(context));
        }
        this.replies = None;
        let refusal = this.principal.barred().cloned();
        Poll::Ready(refusal.map(|refusal| Err(ApiError::from(refusal).into())))
    }
}
