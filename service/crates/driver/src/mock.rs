//! A platform for tests that need virtual time, or a board that holds still.
//!
//! Its shell answers a batch with a copy of the batch's key, or of its input if it has no key.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use kempool_abi::{ABI_VERSION, MAGIC, RingEntry, WORD_BYTES, register};

use crate::{
    Driver, Error, Identity, Limits, Result,
    platform::{Buffer, Description, Image, Mapping, Memory, Programmed, Registers},
};

const CLOCK_HZ: u64 = 100_000_000;
const CYCLE: Duration = Duration::from_nanos(10);
/// A buffer's address is its index, shifted by this.
const INDEX_SHIFT: u32 = 24;

/// Small buffers, and more time than any test takes.
pub const LIMITS: Limits = Limits {
    jobs: 256,
    input_bytes: 8 << 10,
    output_bytes: 8 << 10,
    batches_in_flight: 2,
    key_bytes: 1 << 10,
    cached_keys: 3,
    job_cycles: None,
    timeout: Duration::from_secs(600),
};

/// What the driver has had the hardware do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// It was given the batch whose input starts with this byte.
    Submitted(u8),
    /// That batch has finished.
    Finished(u8),
    /// It was wiped.
    Wiped,
    /// It was configured for this family.
    Programmed(u32),
}

/// The switches and the records of an [`Fpga`].
#[derive(Default)]
pub struct Logic {
    /// No batch finishes while this is set.
    pub held: bool,
    /// The cycle counter stands still. Otherwise it gains one with each read of a register.
    pub clock_stopped: bool,
    /// No wipe finishes.
    pub stuck: bool,
    /// Configuring fails for these families.
    pub unloadable: Vec<u32>,
    /// Invalidating a buffer fails, in a way that the platform did not foresee.
    pub invalidate_fails: bool,
    /// What each job of the next batch takes.
    pub job_cycles: u32,
    /// The cycle counter.
    pub cycles: u64,
    /// Reads of the count of completed batches.
    pub looks: u64,
    /// Reads and writes of any register.
    pub accesses: u64,
    /// In order.
    pub events: Vec<Event>,
    /// The hardware's view of each buffer.
    pub memory: Vec<Vec<u8>>,
    registers: HashMap<usize, u32>,
    /// With the cycles that each takes, and when it has had them.
    batches: VecDeque<(RingEntry, u32, Instant)>,
}

impl Logic {
    /// Whether these bytes are in any buffer.
    pub fn holds(&self, bytes: &[u8]) -> bool {
        let mut windows = self.memory.iter().flat_map(|it| it.windows(bytes.len()));
        windows.any(|window| window == bytes)
    }

    fn register(&mut self, offset: usize) -> &mut u32 {
        self.registers.entry(offset).or_default()
    }

    fn at(&mut self, address: u64) -> &mut [u8] {
        &mut self.memory[(address >> INDEX_SHIFT) as usize]
    }

    fn accept(&mut self, now: Instant) {
        let number = *self.register(register::COMPLETED) as usize + self.batches.len();
        let index = number % *self.register(register::RING_SIZE) as usize;
        let ring = u64::from(*self.register(register::RING_ADDRESS_LO));
        let entry = RingEntry::from_bytes(&self.at(ring).as_chunks().0[index]);
        let cycles = entry.jobs * self.job_cycles;
        let start = self.batches.back().map_or(now, |last| last.2.max(now));
        let end = start + CYCLE * cycles;
        self.batches.push_back((entry, cycles, end));
        let mark = self.at(entry.input_address)[0];
        self.events.push(Event::Submitted(mark));
    }

    fn finish_due(&mut self, now: Instant) {
        while let Some(&(entry, cycles, end)) = self.batches.front()
            && end <= now
            && !self.held
        {
            let (source, words) = match entry.key_words {
                0 => (entry.input_address, entry.input_words),
                words => (entry.key_address, words),
            };
            let bytes = words.min(entry.output_words) as usize * WORD_BYTES;
            let answer = self.at(source)[..bytes].to_vec();
            self.at(entry.output_address)[..bytes].copy_from_slice(&answer);
            *self.register(register::COMPLETED) += 1;
            *self.register(register::BATCH_CYCLES) = cycles;
            self.batches.pop_front();
            let mark = self.at(entry.input_address)[0];
            self.events.push(Event::Finished(mark));
        }
    }
}

/// An FPGA with its memory. Clones are the same one.
#[derive(Clone)]
pub struct Fpga {
    logic: Arc<Mutex<Logic>>,
    clock: fn() -> Instant,
}

impl Fpga {
    /// Its batches take their time by `clock`.
    pub fn new(clock: fn() -> Instant) -> Self {
        let logic = Arc::default();
        Self { logic, clock }
    }

    /// The driver waits for as long as this is held.
    pub fn logic(&self) -> MutexGuard<'_, Logic> {
        self.logic.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A driver that has loaded nothing yet.
    pub fn driver(&self, limits: Limits) -> Driver {
        Driver::new(Box::new(self.clone()), limits, self.clock)
    }

    /// A bitstream for this FPGA, of the [`family`] with this id. That is its build hash too.
    pub fn image(&self, family_id: u32) -> Arc<dyn Image> {
        Arc::new(Bitstream(self.clone(), family_id))
    }
}

/// A family whose name is `family` followed by its id, and whose jobs never run out of cycles.
pub fn family(family_id: u32) -> Description {
    Description {
        family: format!("family{family_id}"),
        family_id,
        variants: 1,
        job_cycles: u32::MAX,
        ..Description::default()
    }
}

impl Registers for Fpga {
    fn read(&mut self, offset: usize) -> Result<u32> {
        let mut logic = self.logic();
        logic.accesses += 1;
        logic.cycles += u64::from(!logic.clock_stopped);
        if offset == register::COMPLETED {
            logic.looks += 1;
            logic.finish_due((self.clock)());
        }
        Ok(match offset {
            register::STATUS => logic.stuck.into(),
            register::ERRORS => 0,
            register::CYCLES_LO => logic.cycles as u32,
            register::CYCLES_HI => (logic.cycles >> 32) as u32,
            _ => *logic.register(offset),
        })
    }

    fn write(&mut self, offset: usize, value: u32) -> Result<()> {
        let mut logic = self.logic();
        logic.accesses += 1;
        match offset {
            register::DOORBELL => logic.accept((self.clock)()),
            register::WIPE => {
                logic.batches.clear();
                *logic.register(register::COMPLETED) = 0;
                logic.events.push(Event::Wiped);
            }
            _ => *logic.register(offset) = value,
        }
        Ok(())
    }
}

impl Memory for Fpga {
    fn allocate(&mut self, bytes: usize, _: Mapping) -> Result<Box<dyn Buffer>> {
        let memory = &mut self.logic().memory;
        memory.push(vec![0; bytes]);
        Ok(Box::new(Allocation {
            fpga: self.clone(),
            index: memory.len() - 1,
            cached: vec![0; bytes],
        }))
    }
}

struct Allocation {
    fpga: Fpga,
    index: usize,
    cached: Vec<u8>,
}

impl Buffer for Allocation {
    fn address(&self) -> u64 {
        (self.index as u64) << INDEX_SHIFT
    }

    fn bytes(&mut self) -> &mut [u8] {
        &mut self.cached
    }

    fn flush(&mut self, bytes: usize) -> Result<()> {
        self.fpga.logic().memory[self.index][..bytes].copy_from_slice(&self.cached[..bytes]);
        Ok(())
    }

    fn invalidate(&mut self, bytes: usize) -> Result<()> {
        let logic = self.fpga.logic();
        if logic.invalidate_fails {
            return Err(Error::Unforeseen("can't invalidate".into()));
        }
        self.cached[..bytes].copy_from_slice(&logic.memory[self.index][..bytes]);
        Ok(())
    }
}

struct Bitstream(Fpga, u32);

impl Image for Bitstream {
    fn check_files(&self) -> Result<()> {
        Ok(())
    }

    fn program(&self) -> Result<Programmed> {
        let (mut logic, family_id) = (self.0.logic(), self.1);
        if logic.unloadable.contains(&family_id) {
            return Err(Error::Hardware(format!("can't program {family_id}")));
        }
        logic.events.push(Event::Programmed(family_id));
        logic.registers = HashMap::from([
            (register::MAGIC, MAGIC),
            (register::ABI_VERSION, ABI_VERSION),
            (register::FAMILY, family_id),
            (register::CORES, 3),
            (register::VARIANTS, 1),
            (register::BUILD_HASH_LO, family_id),
        ]);
        Ok(Programmed {
            registers: Box::new(self.0.clone()),
            clock_hz: CLOCK_HZ,
            clocked_by_reads: false,
        })
    }

    fn confirm(&self, identity: &Identity) -> Result<Description> {
        Ok(family(identity.family_id))
    }
}
