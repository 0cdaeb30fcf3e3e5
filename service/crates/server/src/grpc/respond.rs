//! Sends one call's response, as fast as the client takes it.

use std::{future::poll_fn, pin::Pin, task::Poll};

use h2::{Reason, SendStream, server::SendResponse};
use hyper::{
    Response,
    body::{Body, Bytes},
};

use crate::layers::GrpcResponse;

/// Waits for the response and sends it. If the client resets the call, all its work is dropped.
pub(super) async fn respond(
    mut sender: SendResponse<Bytes>,
    mut response: Pin<&mut (impl Future<Output = GrpcResponse> + ?Sized)>,
) -> Option<()> {
    let response = poll_fn(|context| match sender.poll_reset(context) {
        Poll::Ready(_) => Poll::Ready(None),
        Poll::Pending => response.as_mut().poll(context).map(Some),
    });
    let (head, mut body) = response.await?.into_parts();
    let (head, is_whole) = (Response::from_parts(head, ()), body.is_end_stream());
    let mut stream = sender.send_response(head, is_whole).ok()?;
    let mut has_sent_data = false;
    if is_whole {
        return Some(());
    }
    loop {
        let frame = poll_fn(|context| match Pin::new(&mut body).poll_frame(context) {
            Poll::Ready(frame) => Poll::Ready(Some(frame)),
            Poll::Pending => stream.poll_reset(context).map(|_| None),
        });
        match frame.await?.map(|frame| frame.map(|it| it.into_data())) {
            Some(Ok(Ok(data))) => {
                if has_sent_data {
                    room(&mut stream).await?;
                }
                stream.send_data(data, false).ok()?;
                has_sent_data = true;
            }
            Some(Ok(Err(other))) => return stream.send_trailers(other.into_trailers().ok()?).ok(),
            Some(Err(_)) => {
                stream.send_reset(Reason::INTERNAL_ERROR);
                return None;
            }
            None => return stream.send_data(Bytes::new(), true).ok(),
        }
    }
}

/// Waits until the client and the send buffer have room beyond the data that is already queued.
async fn room(stream: &mut SendStream<Bytes>) -> Option<()> {
    stream.reserve_capacity(1);
    while stream.capacity() == 0 {
        let more = poll_fn(|context| match stream.poll_reset(context) {
            Poll::Ready(_) => Poll::Ready(None),
            Poll::Pending => stream.poll_capacity(context),
        });
        more.await?.ok()?;
    }
    Some(())
}
