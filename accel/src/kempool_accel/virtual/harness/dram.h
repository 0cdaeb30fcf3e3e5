// DRAM behind one 64-bit AXI port, which also checks the master against the port's rules.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <deque>
#include <map>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

namespace kempool {

// The hardware did something that would hang or corrupt a real board. The message holds no data.
struct Violation : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Address {
  bool valid = false;
  uint64_t addr = 0;
  uint8_t id = 0, len = 0, size = 0, burst = 0;

  bool operator==(const Address& o) const {
    return valid == o.valid && addr == o.addr && id == o.id && len == o.len && size == o.size &&
           burst == o.burst;
  }
};

struct WriteBeat {
  bool valid = false;
  uint64_t data = 0;
  uint8_t strb = 0;
  bool last = false;

  bool operator==(const WriteBeat& o) const {
    return valid == o.valid && data == o.data && strb == o.strb && last == o.last;
  }
};

// What the master drives during one cycle.
struct MasterPins {
  Address ar, aw;
  WriteBeat w;
  bool rready = false, bready = false;
};

// What the memory drives during one cycle. It never depends on the same cycle's MasterPins.
struct MemoryPins {
  bool arready = false, awready = false, wready = false, rvalid = false, bvalid = false;
  bool rlast = false;
  uint8_t rid = 0, bid = 0;
  uint64_t rdata = 0;
};

class Dram {
 public:
  static constexpr unsigned kLatency = 50;     // To a burst's first beat, or to its write response.
  static constexpr size_t kOutstanding = 8;    // Bursts, in each direction.
  static constexpr unsigned kMaxBeats = 16;    // The Zynq-7000's ports are AXI3.
  static constexpr unsigned kBeatBytes = 8;
  static constexpr unsigned kMaxRandomLatency = 100;

  // With `stalls`, latencies are random and every channel pauses at random.
  Dram(bool stalls, uint32_t seed) : stalls_(stalls), random_(seed) {}

  // The master may use only memory that is mapped. The caller owns the bytes.
  void map(uint64_t address, uint8_t* bytes, uint64_t size) { buffers_[address] = {bytes, size}; }

  // From now on no rule is checked, as on a real board. Outside the buffers, reads give zeros and
  // writes are lost.
  void forgive() { nowhere_.resize(2 * kLongestBurst); }

  const MemoryPins& pins() const { return pins_; }

  // Forgets all transactions, as a reset of the interconnect does.
  void reset() {
    reads_.clear();
    writes_.clear();
    responses_.clear();
    beats_.clear();
    unmatched_ = 0;
    pins_ = {};
    stalled_ = {};
  }

  // One rising edge of the clock.
  void clock(const MasterPins& master) {
    if (strict()) check_held(master);
    ++now_;
    if (pins_.rvalid && master.rready) take_read_beat();
    if (pins_.bvalid && master.bready) commit_write();
    if (pins_.arready && master.ar.valid) reads_.push_back(accept(master.ar, false));
    if (pins_.awready && master.aw.valid) writes_.push_back(accept(master.aw, true));
    if (pins_.wready && master.w.valid) {
      beats_.push_back(master.w);
      ++unmatched_;
    }
    match_write_beats();
    drive();
  }

 private:
  static constexpr size_t kLongestBurst = 256 * kBeatBytes;

  struct Buffer {
    uint8_t* bytes;
    uint64_t size;
  };
  struct Burst {
    uint8_t* bytes;
    unsigned beats, done;
    uint8_t id;
    uint64_t due;
  };

  bool strict() const { return nowhere_.empty(); }

  void check_held(const MasterPins& master) {
    if (stalled_.ar.valid && !(master.ar == stalled_.ar)) throw Violation("AR changed before ARREADY");
    if (stalled_.aw.valid && !(master.aw == stalled_.aw)) throw Violation("AW changed before AWREADY");
    if (stalled_.w.valid && !(master.w == stalled_.w)) throw Violation("W changed before WREADY");
    stalled_ = master;
    stalled_.ar.valid &= !pins_.arready;
    stalled_.aw.valid &= !pins_.awready;
    stalled_.w.valid &= !pins_.wready;
  }

  Burst accept(const Address& a, bool write) {
    const char* kind = write ? "write" : "read";
    const unsigned beats = a.len + 1u;
    const uint64_t size = beats * kBeatBytes;
    auto refuse = [&](const char* why) {
      char text[160];
      std::snprintf(text, sizeof text, "a %s of %u beats at 0x%llx %s", kind, beats,
                    static_cast<unsigned long long>(a.addr), why);
      return Violation(text);
    };
    if (strict()) {
      if (beats > kMaxBeats) throw refuse("is longer than 16 beats");
      if (a.burst != 1) throw refuse("is not an INCR burst");
      if (a.size != 3 || a.addr % kBeatBytes) throw refuse("is not of whole, aligned words");
      if (a.addr % 4096 + size > 4096) throw refuse("crosses a 4 KB boundary");
    }
    auto above = buffers_.upper_bound(a.addr);
    if (above != buffers_.begin()) {
      const auto& [base, buffer] = *--above;
      if (size <= buffer.size && a.addr - base <= buffer.size - size) {
        return {buffer.bytes + (a.addr - base), beats, 0, a.id, due()};
      }
    }
    if (strict()) throw refuse("is outside every allocated buffer");
    return {&nowhere_[write * kLongestBurst], beats, 0, a.id, due()};
  }

  void take_read_beat() {
    pins_.rvalid = false;
    if (++reads_.front().done == reads_.front().beats) reads_.pop_front();
  }

  // Write data may come before its address.
  void match_write_beats() {
    for (; unmatched_ && !writes_.empty(); --unmatched_) {
      Burst& burst = writes_.front();
      const bool last = ++burst.done == burst.beats;
      const bool marked = beats_[beats_.size() - unmatched_].last;
      if (marked != last && strict()) throw Violation("WLAST is misplaced");
      if (last) {
        burst.due = due();
        responses_.push_back(burst);
        writes_.pop_front();
      }
    }
  }

  // Data lands only with its response, so a master that reports success sooner is caught.
  void commit_write() {
    const Burst& burst = responses_.front();
    for (unsigned beat = 0; beat < burst.beats; ++beat, beats_.pop_front()) {
      WriteBeat& w = beats_.front();
      for (unsigned byte = 0; byte < kBeatBytes; ++byte) {
        if (w.strb >> byte & 1) burst.bytes[beat * kBeatBytes + byte] = w.data >> 8 * byte;
      }
      static_cast<volatile uint64_t&>(w.data) = 0;  // The queue frees its memory without wiping it.
    }
    responses_.pop_front();
    pins_.bvalid = false;
  }

  void drive() {
    // The rate of stalls changes now and then, from none to nearly always.
    if (stalls_ && now_ % 256 == 0) stall_eighths_ = random_() % 8;
    pins_.arready = reads_.size() < kOutstanding && !stall();
    pins_.awready = writes_.size() + responses_.size() < kOutstanding && !stall();
    pins_.wready = beats_.size() < kOutstanding * kMaxBeats && !stall();
    if (!pins_.rvalid) {
      pins_.rdata = stalls_ ? random_() : 0;
      if (!reads_.empty() && reads_.front().due <= now_ && !stall()) {
        const Burst& burst = reads_.front();
        std::memcpy(&pins_.rdata, burst.bytes + burst.done * kBeatBytes, kBeatBytes);
        pins_.rvalid = true;
        pins_.rlast = burst.done + 1 == burst.beats;
        pins_.rid = burst.id;
      }
    }
    if (!pins_.bvalid && !responses_.empty() && responses_.front().due <= now_ && !stall()) {
      pins_.bvalid = true;
      pins_.bid = responses_.front().id;
    }
  }

  bool stall() { return stalls_ && random_() % 8 < stall_eighths_; }

  // What is driven after edge `due()` can be taken at the next, a whole latency from now.
  uint64_t due() { return now_ + (stalls_ ? random_() % kMaxRandomLatency : kLatency - 1); }

  const bool stalls_;
  std::mt19937_64 random_;
  unsigned stall_eighths_ = 2;
  uint64_t now_ = 0;
  std::map<uint64_t, Buffer> buffers_;
  std::vector<uint8_t> nowhere_;  // Where stray reads and then stray writes go, if they may.
  std::deque<Burst> reads_, writes_, responses_;
  std::deque<WriteBeat> beats_;  // Of `responses_`, then of `writes_`, then `unmatched_` more.
  size_t unmatched_ = 0;
  MemoryPins pins_;
  MasterPins stalled_;  // Last cycle's offers; valid if they were not taken.
};

}  // namespace kempool
