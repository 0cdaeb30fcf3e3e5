//! The shared library, which is all of the crate.

extern crate kempool_accel;
