//! Admits items, carries out their placement, and places them again when a device hands them back.

pub(crate) mod admission;
pub(crate) mod dispatch;
pub(crate) mod round;
