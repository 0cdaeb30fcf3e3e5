//! The allocator.

#[cfg(not(target_arch = "x86_64"))]
use std::alloc::System as Heap;

use kempool_memlock::Watched;
// Jobs are made on one thread and freed on another, which is slow with glibc's allocator.
#[cfg(target_arch = "x86_64")]
use mimalloc::MiMalloc as Heap;
use zeroizing_alloc::ZeroAlloc;

/// Wipes memory as it is freed. That reaches the copies of secrets in gRPC's own buffers, which no
/// type of ours owns.
#[global_allocator]
static ALLOCATOR: ZeroAlloc<Watched<Heap>> = ZeroAlloc(Watched(Heap));

/// Gives this thread's free memory back to the system, at most once a second. mimalloc does that
/// only in the course of allocating, so a server that had gone quiet would keep it.
pub(crate) fn return_free_memory() {
    #[cfg(target_arch = "x86_64")]
    {
        use std::{cell::Cell, time::Instant};

        thread_local!(static LAST_TIME: Cell<Instant> = Cell::new(Instant::now()));
        if LAST_TIME.get().elapsed().as_secs() > 0 {
            mimalloc::collect(true);
            LAST_TIME.set(Instant::now());
        }
    }
}
