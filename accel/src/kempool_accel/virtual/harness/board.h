// Clocks the Verilated top level between an AXI4-Lite master and the DRAM model.
#pragma once

#include <functional>
#include <memory>

#include "Vtop.h"
#include "dram.h"
#if VM_TRACE
#include "verilated_vcd_c.h"
#endif

namespace kempool {

class Board {
 public:
  Board(uint32_t seed, bool stalls, const char* trace_path) : dram_(stalls, seed) {
    context_.threads(1);
    context_.fatalOnError(false);
    context_.randReset(2);        // Registers and RAM start with random contents.
    context_.randSeed(seed + 1);  // To Verilator, 0 means unseeded.
    context_.traceEverOn(VM_TRACE);
    top_ = std::make_unique<Vtop>(&context_);
#if VM_TRACE
    top_->trace(&trace_, 99);
    trace_.set_time_unit("ns");
    trace_.set_time_resolution("ns");
    trace_.open(trace_path);
    if (!trace_.isOpen()) failure_ = "can't write the trace file";
#else
    if (*trace_path) failure_ = "this simulator was built without traces";
#endif
  }

  // Runs one call. Returns null, or why the board has stopped for good.
  template <typename Call>
  const char* guarded(Call call) {
    Verilated::threadContextp(&context_);
    if (failure_.empty()) {
      try {
        call();
      } catch (const std::exception& error) {
        failure_ = error.what();
      }
    }
#if VM_TRACE
    trace_.flush();
#endif
    return failure_.empty() ? nullptr : failure_.c_str();
  }

  // Called after each rising edge, if it is set. It may change the model's state.
  std::function<void()> after_edge;

  Vtop& top() { return *top_; }
  Dram& dram() { return dram_; }
  uint64_t cycles() const { return cycles_; }

  void reset() {
    Vtop& top = *top_;
    top.s_axi_arvalid = top.s_axi_awvalid = top.s_axi_wvalid = 0;
    top.s_axi_rready = top.s_axi_bready = 1;
    top.s_axi_wstrb = 0xF;
    top.m_axi_rresp = top.m_axi_bresp = 0;
    top.rst_ni = 0;
    dram_.reset();
    context_.assertOn(false);  // Nothing holds of a random state.
    for (unsigned n = 0; n < kResetCycles; ++n) {
      settle();
      edge();
    }
    context_.assertOn(true);
    top.rst_ni = 1;
  }

  uint32_t read(uint32_t offset) {
    Vtop& top = *top_;
    top.s_axi_araddr = offset;
    top.s_axi_arvalid = 1;
    for (unsigned n = 0; n < kAnswerCycles; ++n) {
      settle();
      const bool taken = top.s_axi_arready, answered = top.s_axi_rvalid;
      const uint32_t data = top.s_axi_rdata;
      if (answered) check_answer(top.s_axi_arvalid, top.s_axi_rresp);
      edge();
      if (answered) return data;
      if (taken) top.s_axi_arvalid = 0;
    }
    throw Violation("a register read got no answer");
  }

  void write(uint32_t offset, uint32_t data) {
    Vtop& top = *top_;
    top.s_axi_awaddr = offset;
    top.s_axi_wdata = data;
    top.s_axi_awvalid = top.s_axi_wvalid = 1;
    for (unsigned n = 0; n < kAnswerCycles; ++n) {
      settle();
      const bool address_taken = top.s_axi_awready, data_taken = top.s_axi_wready;
      const bool answered = top.s_axi_bvalid;
      if (answered) check_answer(top.s_axi_awvalid || top.s_axi_wvalid, top.s_axi_bresp);
      edge();
      if (answered) return;
      if (address_taken) top.s_axi_awvalid = 0;
      if (data_taken) top.s_axi_wvalid = 0;
    }
    throw Violation("a register write got no answer");
  }

  // Reads a register again and again, until it differs from `old` or `cycles` have passed.
  uint32_t poll(uint32_t offset, uint32_t old, uint32_t cycles) {
    const uint64_t end = cycles_ + cycles;
    uint32_t data;
    do data = read(offset);
    while (data == old && cycles_ < end);
    return data;
  }

 private:
  static constexpr unsigned kResetCycles = 16, kAnswerCycles = 1000, kHalfPeriodNs = 5;

  static void check_answer(bool request_pending, unsigned response) {
    if (request_pending) throw Violation("a register access was answered before it was taken");
    if (response) throw Violation("a register access got an error, which would fault the CPU");
  }

  // The first half of a cycle: the inputs are driven, and the outputs follow.
  void settle() {
    Vtop& top = *top_;
    const MemoryPins& memory = dram_.pins();
    top.m_axi_arready = memory.arready;
    top.m_axi_awready = memory.awready;
    top.m_axi_wready = memory.wready;
    top.m_axi_rvalid = memory.rvalid;
    top.m_axi_rdata = memory.rdata;
    top.m_axi_rlast = memory.rlast;
    top.m_axi_rid = memory.rid;
    top.m_axi_bvalid = memory.bvalid;
    top.m_axi_bid = memory.bid;
    evaluate(0);
  }

  // The second half: the memory and the design both see the rising edge.
  void edge() {
    const Vtop& top = *top_;
    if (top.rst_ni) {
      dram_.clock({
          {!!top.m_axi_arvalid, top.m_axi_araddr, top.m_axi_arid, top.m_axi_arlen,
           top.m_axi_arsize, top.m_axi_arburst},
          {!!top.m_axi_awvalid, top.m_axi_awaddr, top.m_axi_awid, top.m_axi_awlen,
           top.m_axi_awsize, top.m_axi_awburst},
          {!!top.m_axi_wvalid, top.m_axi_wdata, top.m_axi_wstrb, !!top.m_axi_wlast},
          !!top.m_axi_rready,
          !!top.m_axi_bready,
      });
    }
    evaluate(1);
    ++cycles_;
    if (after_edge) after_edge();
    if (context_.gotFinish()) throw Violation("an assertion in the RTL failed");
  }

  void evaluate(bool clock) {
    top_->clk_i = clock;
    top_->eval();
#if VM_TRACE
    trace_.dump((2 * cycles_ + clock) * kHalfPeriodNs);
#endif
  }

  VerilatedContext context_;
  std::unique_ptr<Vtop> top_;
#if VM_TRACE
  VerilatedVcdC trace_;
#endif
  Dram dram_;
  uint64_t cycles_ = 0;
  std::string failure_;
};

}  // namespace kempool
