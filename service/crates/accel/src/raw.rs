//! Direct access to pynq's buffers and registers, and to a simulator's.
//!
//! These trust what `hardware.py` hands them, as `ctypes` would.

use std::{
    ffi::{CStr, c_char},
    mem,
    os::fd::{BorrowedFd, OwnedFd, RawFd},
    ptr, slice,
};

use kempool_driver::{Error, Result, platform::Registers};
use pyo3::{exceptions::PyValueError, prelude::*};

/// The memory of a numpy array, which it keeps alive.
pub(crate) struct Array {
    address: usize,
    bytes: usize,
    _owner: Py<PyAny>,
}

impl Array {
    /// The buffer protocol is not in Python 3.10's stable ABI, so this uses numpy's own interface.
    pub(crate) fn new(array: Bound<'_, PyAny>) -> PyResult<Self> {
        let interface = array.getattr("__array_interface__")?;
        let (address, read_only): (usize, bool) = interface.get_item("data")?.extract()?;
        if read_only || !interface.get_item("strides")?.is_none() || !address.is_multiple_of(4) {
            let problem = "expected a contiguous, aligned array that can be written";
            return Err(PyValueError::new_err(problem));
        }
        Ok(Self {
            address,
            bytes: array.getattr("nbytes")?.extract()?,
            _owner: array.unbind(),
        })
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        let start = ptr::with_exposed_provenance_mut(self.address);
        // SAFETY: `_owner` keeps these bytes mapped. Nothing else in Python holds the array, and the
        // hardware writes to a buffer only between a doorbell and a completion, when the driver
        // does not borrow it.
        unsafe { slice::from_raw_parts_mut(start, self.bytes) }
    }

    fn word(&self, offset: usize) -> *mut u32 {
        assert!(offset.is_multiple_of(4) && offset + 4 <= self.bytes);
        ptr::with_exposed_provenance_mut(self.address + offset)
    }
}

/// A real board's: `pynq.MMIO.array`.
impl Registers for Array {
    fn read(&mut self, offset: usize) -> Result<u32> {
        // SAFETY: `word` is aligned and within the array, which `_owner` keeps mapped.
        Ok(unsafe { self.word(offset).read_volatile() })
    }

    fn write(&mut self, offset: usize, value: u32) -> Result<()> {
        complete_writes();
        // SAFETY: As for `read`.
        unsafe { self.word(offset).write_volatile(value) };
        Ok(())
    }
}

/// Writes to uncached buffers are gathered, and a doorbell could overtake them.
fn complete_writes() {
    #[cfg(any(target_arch = "arm", target_arch = "aarch64"))]
    // SAFETY: A barrier changes no register and no memory.
    unsafe {
        std::arch::asm!("dsb sy", options(nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "arm", target_arch = "aarch64")))]
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}

/// Reads a register until it differs from the value given, or some cycles have passed.
type Poll = unsafe extern "C" fn(usize, u32, *mut u32, u32) -> *const c_char;
type Write = unsafe extern "C" fn(usize, u32, u32) -> *const c_char;

/// The most cycles that one polling read covers. Between two, the driver can submit a batch.
const POLL_CYCLES: u32 = 2000;

/// A virtual board's: `virtual.simulator.Port`.
pub(crate) struct Port {
    board: usize,
    poll: usize,
    write: usize,
    _owner: Py<PyAny>,
    /// The offset and the value, if the last access was a read.
    last_read: Option<(usize, u32)>,
}

impl Port {
    pub(crate) fn new(port: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (board, poll, write, _owner) = port.extract()?;
        Ok(Self {
            board,
            poll,
            write,
            _owner,
            last_read: None,
        })
    }
}

impl Registers for Port {
    /// Reading one register twice running is polling, so the simulator then runs on for a while.
    fn read(&mut self, offset: usize) -> Result<u32> {
        let (mut value, cycles) = match self.last_read {
            Some((last, value)) if last == offset => (value, POLL_CYCLES),
            _ => (0, 0),
        };
        // SAFETY: A port's `poll` is a function of this type, for its `board`. `_owner` keeps both.
        unsafe {
            let poll = mem::transmute::<usize, Poll>(self.poll);
            check(poll(self.board, offset as u32, &raw mut value, cycles))?;
        }
        self.last_read = Some((offset, value));
        Ok(value)
    }

    fn write(&mut self, offset: usize, value: u32) -> Result<()> {
        self.last_read = None;
        // SAFETY: As for `read`.
        unsafe {
            let write = mem::transmute::<usize, Write>(self.write);
            check(write(self.board, offset as u32, value))
        }
    }
}

/// # Safety
///
/// `failure` is null or a C string.
unsafe fn check(failure: *const c_char) -> Result<()> {
    if failure.is_null() {
        return Ok(());
    }
    // SAFETY: The caller has promised it.
    let reason = unsafe { CStr::from_ptr(failure) }.to_string_lossy();
    let problem = format!("the virtual board stopped: {reason}");
    Err(Error::Hardware(problem))
}

/// A descriptor of our own for a Python socket.
pub(crate) fn duplicate(socket: &Bound<'_, PyAny>) -> PyResult<OwnedFd> {
    let descriptor = socket.call_method0("fileno")?.extract::<u32>()? as RawFd;
    // SAFETY: The socket is open, since its number is not -1, and no Python runs before the copy.
    Ok(unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned()?)
}
