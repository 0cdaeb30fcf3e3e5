// What simulator.py and the driver call. Time passes only inside these functions.

#include "board.h"

using kempool::Board;

#pragma GCC visibility push(default)
extern "C" {

Board* board_open(uint32_t seed, bool stalls, const char* trace_path) {
  return new Board(seed, stalls, trace_path);
}

void board_close(Board* board) {
  board->guarded([] {});  // The model's destructor looks for its context in this thread.
  delete board;
}

uint64_t board_cycles(Board* board) { return board->cycles(); }

const char* board_map(Board* board, uint64_t address, uint8_t* bytes, uint64_t size) {
  return board->guarded([&] { board->dram().map(address, bytes, size); });
}

const char* board_reset(Board* board) {
  return board->guarded([&] { board->reset(); });
}

const char* board_write(Board* board, uint32_t offset, uint32_t data) {
  return board->guarded([&] { board->write(offset, data); });
}

// With `cycles` 0 this is a single read.
const char* board_poll(Board* board, uint32_t offset, uint32_t* data, uint32_t cycles) {
  return board->guarded([&] { *data = board->poll(offset, *data, cycles); });
}
}
#pragma GCC visibility pop
