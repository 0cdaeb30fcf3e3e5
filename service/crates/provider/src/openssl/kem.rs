//! Encapsulation and decapsulation: see provider-kem(7).

use std::{ffi::c_int, ptr, slice};

use super::{
    Provider,
    abi::{Dispatch, Param, dispatch, free, object, status},
    keys::Key,
};
use crate::exchange;

pub(super) const FUNCTIONS: &[Dispatch] = dispatch! {
    OSSL_FUNC_KEM_NEWCTX => new,
    OSSL_FUNC_KEM_ENCAPSULATE_INIT => begin,
    OSSL_FUNC_KEM_ENCAPSULATE => encapsulate,
    OSSL_FUNC_KEM_DECAPSULATE_INIT => begin,
    OSSL_FUNC_KEM_DECAPSULATE => decapsulate,
    OSSL_FUNC_KEM_FREECTX => free::<Context>,
};

struct Context<'a> {
    key: Option<&'a Key<'a>>,
}

extern "C" fn new<'a>(_: *const Provider) -> Option<Box<Context<'a>>> {
    object(|| Some(Context { key: None }))
}

extern "C" fn begin<'a>(
    context: &mut Context<'a>,
    key: Option<&'a Key<'a>>,
    _: *const Param,
) -> c_int {
    context.key = key;
    key.is_some().into()
}

/// Reports an output's size. Fails if there is a buffer, and it is too small.
fn reserve(buffer: *mut u8, size: Option<&mut usize>, needed: usize) -> Option<()> {
    match size {
        Some(size) if buffer.is_null() || *size >= needed => *size = needed,
        None if buffer.is_null() => {}
        _ => return None,
    }
    Some(())
}

/// Without a buffer for the reply, only the sizes are wanted.
unsafe extern "C" fn encapsulate(
    context: &Context,
    reply: *mut u8,
    reply_size: Option<&mut usize>,
    secret: *mut u8,
    secret_size: Option<&mut usize>,
) -> c_int {
    status(|| {
        let key = context.key?;
        let sizes = (key.group.ciphertext_bytes(), key.group.secret_bytes());
        reserve(reply, reply_size, sizes.0)?;
        reserve(secret, secret_size, sizes.1)?;
        if !reply.is_null() {
            (!secret.is_null()).then_some(())?;
            let made = exchange::encapsulate(key.offload, key.group, key.share.as_ref()?)?;
            // SAFETY: `reserve` has checked that there is room.
            unsafe {
                deliver(&made.0, reply, sizes.0);
                deliver(made.1.expose(), secret, sizes.1);
            }
        }
        Some(())
    })
}

/// Without a buffer, only the size is wanted.
unsafe extern "C" fn decapsulate(
    context: &Context,
    secret: *mut u8,
    secret_size: Option<&mut usize>,
    reply: *const u8,
    reply_size: usize,
) -> c_int {
    status(|| {
        let key = context.key?;
        let size = key.group.secret_bytes();
        reserve(secret, secret_size, size)?;
        if !secret.is_null() {
            // SAFETY: OpenSSL gives that many bytes.
            let reply =
                (!reply.is_null()).then(|| unsafe { slice::from_raw_parts(reply, reply_size) })?;
            let opened =
                exchange::decapsulate(key.offload, key.group, key.private.as_ref()?, reply)?;
            // SAFETY: `reserve` has checked that there is room.
            unsafe { deliver(opened.expose(), secret, size) };
        }
        Some(())
    })
}

/// # Safety
/// `buffer` has room for `size` bytes.
unsafe fn deliver(bytes: &[u8], buffer: *mut u8, size: usize) {
    assert_eq!(bytes.len(), size);
    // SAFETY: the caller's promise.
    unsafe { ptr::copy(bytes.as_ptr(), buffer, size) };
}
