//! The DMA buffers. Each is allocated once and kept, as the hardware may use it after a fault.

use std::{collections::HashMap, iter::successors, sync::PoisonError};

use bytes::Bytes;
use kempool_abi::{ADDRESS_BITS, BUFFER_ALIGN, RingEntry, WORD_BYTES};

use crate::{
    Batch, CachedKey, Error, Limits, Result,
    platform::{Buffer, Mapping, Memory},
};

/// The KV260's kernel driver may put a smaller buffer above the 2 GB that the logic can reach.
const LEAST_BYTES: usize = 8 << 10;
/// pynq 3.1 flushes and invalidates whole allocations, line by line. So outputs have buffers of
/// several sizes, each this many times the one before, and a batch takes the smallest that fits.
const SIZE_STEP: usize = 4;

struct Dma(Box<dyn Buffer>);

impl Dma {
    /// Fills `offset..end` with the data and then zeros.
    fn write(&mut self, offset: usize, data: &[u8], end: usize) -> Result<()> {
        let (filled, rest) = self.0.bytes()[offset..end].split_at_mut(data.len());
        filled.copy_from_slice(data);
        rest.fill(0);
        self.0.flush(end)
    }

    fn read(&mut self, bytes: usize) -> Result<Vec<u8>> {
        self.0.invalidate(bytes)?;
        Ok(self.0.bytes()[..bytes].to_vec())
    }

    fn zero(&mut self, bytes: usize) -> Result<()> {
        self.write(0, &[], bytes)
    }

    fn size(&mut self) -> usize {
        self.0.bytes().len()
    }
}

/// Where the buffers of one batch are, and how much of each it uses.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    input: (usize, usize),
    output: (usize, usize),
}

pub(crate) struct Buffers {
    memory: Box<dyn Memory>,
    limits: Limits,
    /// Of one slot's outputs, the largest first.
    output_sizes: Vec<usize>,
    /// The ring, then for each slot its input and its outputs.
    fixed: Vec<Dma>,
    /// By slot of the cache. Each is allocated when it is first needed.
    keys: HashMap<usize, Dma>,
    bytes: usize,
}

impl Buffers {
    pub(crate) fn new(memory: Box<dyn Memory>, limits: Limits) -> Self {
        let smaller = |size: &usize| Some(size / SIZE_STEP).filter(|size| *size >= LEAST_BYTES);
        Self {
            memory,
            limits,
            output_sizes: successors(Some(limits.output_bytes), smaller).collect(),
            fixed: Vec::new(),
            keys: HashMap::new(),
            bytes: 0,
        }
    }

    /// Allocates what batches need. After a failure, the next call goes on from where it stopped.
    pub(crate) fn prepare(&mut self) -> Result<()> {
        let mut wanted = vec![(self.ring_size() * RingEntry::BYTES, Mapping::Uncached)];
        for _ in 0..self.limits.batches_in_flight {
            wanted.push((self.limits.input_bytes, Mapping::Uncached));
            wanted.extend(self.output_sizes.iter().map(|it| (*it, Mapping::Cached)));
        }
        for (bytes, mapping) in wanted.into_iter().skip(self.fixed.len()) {
            let mut buffer = self.allocate(bytes, mapping)?;
            let size = buffer.size();
            buffer.zero(size)?;
            self.fixed.push(buffer);
        }
        Ok(())
    }

    fn allocate(&mut self, bytes: usize, mapping: Mapping) -> Result<Dma> {
        let bytes = bytes.next_multiple_of(WORD_BYTES).max(LEAST_BYTES);
        let buffer = self.memory.allocate(bytes, mapping)?;
        let address = buffer.address();
        if !address.is_multiple_of(BUFFER_ALIGN as u64) || address >> ADDRESS_BITS != 0 {
            let problem = format!("the shell can't use a buffer at {address:#x}");
            return Err(Error::Hardware(problem));
        }
        self.bytes += bytes;
        Ok(Dma(buffer))
    }

    /// How much has been allocated.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn ring_address(&self) -> u64 {
        self.fixed[0].0.address()
    }

    pub(crate) fn ring_size(&self) -> usize {
        self.limits.batches_in_flight.next_power_of_two()
    }

    /// Copies in the batch with this number, which counts from the last wipe, and its ring entry.
    pub(crate) fn fill(&mut self, number: u64, batch: &Batch) -> Result<Place> {
        let slot = (number % self.limits.batches_in_flight as u64) as usize;
        let input = 1 + slot * (1 + self.output_sizes.len());
        let sizes = self.output_sizes.iter();
        let output = input + sizes.filter(|size| **size >= batch.output_bytes).count();
        let key = batch.key.as_deref();
        let entry = RingEntry {
            input_address: self.fixed[input].0.address(),
            output_address: self.fixed[output].0.address(),
            input_words: (batch.input.len() / WORD_BYTES) as u32,
            output_words: (batch.output_bytes / WORD_BYTES) as u32,
            jobs: batch.jobs,
            key_words: key.map_or(0, |key| key.words as u32),
            key_address: key.map_or(Ok(0), |key| self.key_address(key))?,
        };
        self.fixed[input].write(0, &batch.input, batch.input.len())?;
        let at = (number % self.ring_size() as u64) as usize * RingEntry::BYTES;
        self.fixed[0].write(at, &entry.to_bytes(), at + RingEntry::BYTES)?;
        Ok(Place {
            input: (input, batch.input.len()),
            output: (output, batch.output_bytes),
        })
    }

    /// Writes the key to its buffer, if this is its first use.
    fn key_address(&mut self, key: &CachedKey) -> Result<u64> {
        if !self.keys.contains_key(&key.slot) {
            let buffer = self.allocate(self.limits.key_bytes, Mapping::Uncached)?;
            self.keys.insert(key.slot, buffer);
        }
        let buffer = self.keys.get_mut(&key.slot).expect("it has been allocated");
        let mut unwritten = key.unwritten.lock().unwrap_or_else(PoisonError::into_inner);
        if !unwritten.is_empty() {
            buffer.write(0, &unwritten, key.words * WORD_BYTES)?;
            *unwritten = Bytes::new();
        }
        Ok(buffer.0.address())
    }

    /// Copies a finished batch's output out, and zeroes what the batch used.
    pub(crate) fn empty(&mut self, place: Place) -> Result<Vec<u8>> {
        let output = self.fixed[place.output.0].read(place.output.1)?;
        for (index, bytes) in [place.input, place.output] {
            self.fixed[index].zero(bytes)?;
        }
        Ok(output)
    }

    /// Zeroes every buffer, even if some fail. Cached keys are public, and stay.
    pub(crate) fn zero(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        for buffer in self.fixed.iter_mut().skip(1) {
            let size = buffer.size();
            outcome = outcome.and(buffer.zero(size));
        }
        outcome
    }
}
