//! When a batch would come back from a board of a given speed.

use std::time::Duration;

use tokio::time::Instant;

/// How fast a stand-in board is. A rate may be infinite.
#[derive(Clone, Copy, Debug)]
pub struct Speed {
    /// Cycles a second.
    pub clock: f64,
    /// What each run of a job adds to its batch's cycles, whatever its operation.
    pub cycles: u32,
    /// Bytes a second between memory and the cores, each way.
    pub dma: f64,
    /// Bytes a second between the server and the board, each way.
    pub link: f64,
    /// The round trip of an empty batch.
    pub latency: Duration,
}

impl Default for Speed {
    /// 100,000 jobs a second if each runs twice, and no other limit.
    fn default() -> Self {
        Self {
            clock: 100e6,
            cycles: 500,
            dma: f64::INFINITY,
            link: f64::INFINITY,
            latency: Duration::ZERO,
        }
    }
}

/// One batch's passage.
#[derive(Debug, PartialEq, Eq)]
pub struct Trip {
    /// Behind other batches, for the device.
    pub wait: Duration,
    /// On the device.
    pub compute: Duration,
    /// When the server has the answer.
    pub back: Instant,
}

/// When the link inwards, the device and the link outwards are next free. Each takes one batch at
/// a time, so one batch's transfer overlaps another's computing.
pub struct Timeline {
    inwards: Instant,
    device: Instant,
    outwards: Instant,
}

impl Timeline {
    /// Of an idle board.
    pub fn new(now: Instant) -> Self {
        Self {
            inwards: now,
            device: now,
            outwards: now,
        }
    }

    /// Books a batch that was sent `now`, with its bytes in and out.
    pub fn book(&mut self, speed: &Speed, now: Instant, jobs: u32, bytes: [usize; 2]) -> Trip {
        let time = |amount: f64, rate: f64| Duration::from_secs_f64(amount / rate);
        let [input, output] = bytes.map(|count| count as f64);
        let cycles = f64::from(jobs) * f64::from(speed.cycles);
        let compute = time(cycles, speed.clock).max(time(input.max(output), speed.dma));

        self.inwards = self.inwards.max(now) + time(input, speed.link);
        let wait = self.device - self.inwards;
        self.device = self.inwards + wait + compute;
        self.outwards = self.outwards.max(self.device) + time(output, speed.link);
        Trip {
            wait,
            compute,
            back: self.outwards + speed.latency,
        }
    }
}
