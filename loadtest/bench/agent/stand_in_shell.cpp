// A shell whose logic takes no time: it refuses each batch's first job the moment the doorbell rings.
// A buffer's device address is its address in this process. The layout comes from the command line.

#include <cstdint>

extern "C" {

const char* shell_poll(uint32_t* registers, uint32_t offset, uint32_t* value, uint32_t) {
  *value = registers[offset / 4];
  return nullptr;
}

const char* shell_write(uint32_t* registers, uint32_t offset, uint32_t value) {
  uint32_t& completed = registers[COMPLETED / 4];
  if (offset == WIPE) {
    completed = 0;
  } else if (offset == DOORBELL) {
    const uint64_t ring = uint64_t{registers[RING_ADDRESS_HI / 4]} << 32 | registers[RING_ADDRESS_LO / 4];
    const uint64_t entry = ring + completed++ % registers[RING_SIZE / 4] * ENTRY_BYTES;
    // An entry's second field is the output's address, and a completion's status follows its tag.
    reinterpret_cast<uint8_t**>(entry)[1][sizeof(uint32_t)] = BAD_DESCRIPTOR;
  } else if (offset != ERRORS) {
    registers[offset / 4] = value;
  }
  return nullptr;
}
}
