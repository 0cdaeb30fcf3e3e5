# Builds a kempool bitstream. `kempool hw build` puts settings.tcl and the sources beside it.
#
#     vivado -mode batch -source build.tcl
#
# It leaves reports/, also when placing or routing fails. If timing is met it leaves design.bit,
# design.hwh and, last of all, result.txt.
#
#     processor --> register_bus --> kempool0/s_axi
#         ^                          kempool0/m_axi --+
#         +-------- memory_bus <----------------------+

cd [file dirname [file normalize [info script]]]
source settings.tcl
file delete -force design.bit design.hwh result.txt reports

# No board files are needed. The firmware sets the processor up; a bitstream holds nothing of that.
set boards {
  pynq-z2 {
    part xc7z020clg400-1
    processor xilinx.com:ip:processing_system7:5.5
    config {
      CONFIG.PCW_USE_M_AXI_GP0 1
      CONFIG.PCW_USE_S_AXI_HP0 1
      CONFIG.PCW_S_AXI_HP0_DATA_WIDTH 64
      CONFIG.PCW_EN_CLK0_PORT 1
      CONFIG.PCW_EN_RST0_PORT 1
    }
    pads {
      DDR xilinx.com:interface:ddrx_rtl:1.0
      FIXED_IO xilinx.com:display_processing_system7:fixedio_rtl:1.0
    }
    asked_mhz CONFIG.PCW_FPGA0_PERIPHERAL_FREQMHZ
    given_mhz CONFIG.PCW_ACT_FPGA0_PERIPHERAL_FREQMHZ
    clock_name clk_fpga_0
    clock FCLK_CLK0
    reset FCLK_RESET0_N
    port_clocks {M_AXI_GP0_ACLK S_AXI_HP0_ACLK}
    register_port M_AXI_GP0
    register_base 0x43C00000
    memory_port S_AXI_HP0
    memory S_AXI_HP0/HP0_DDR_LOWOCM
    memory_bytes 0x20000000
  }
  kv260 {
    part xck26-sfvc784-2LV-c
    processor xilinx.com:ip:zynq_ultra_ps_e
    config {
      CONFIG.PSU__USE__M_AXI_GP0 1
      CONFIG.PSU__USE__M_AXI_GP1 0
      CONFIG.PSU__USE__M_AXI_GP2 0
      CONFIG.PSU__MAXIGP0__DATA_WIDTH 32
      CONFIG.PSU__USE__S_AXI_GP4 1
      CONFIG.PSU__SAXIGP4__DATA_WIDTH 64
      CONFIG.PSU__FPGA_PL0_ENABLE 1
      CONFIG.PSU__CRL_APB__PL0_REF_CTRL__SRCSEL IOPLL
    }
    pads {}
    asked_mhz CONFIG.PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ
    given_mhz CONFIG.PSU__CRL_APB__PL0_REF_CTRL__ACT_FREQMHZ
    clock_name clk_pl_0
    clock pl_clk0
    reset pl_resetn0
    port_clocks {maxihpm0_fpd_aclk saxihp2_fpd_aclk}
    register_port M_AXI_HPM0_FPD
    register_base 0xA0000000
    memory_port S_AXI_HP2_FPD
    memory SAXIGP4/HP2_DDR_LOW
    memory_bytes 0x80000000
  }
}

proc board {key} {
  return [dict get $::boards $::board $key]
}

proc fail {message} {
  puts "ERROR: $message"
  exit 1
}

# Percentages are for the progress bar.
proc announce {percent doing} {
  puts "kempool: $percent $doing"
  flush stdout
}

# Vivado divides a PLL of its own choosing, which is not the board's, and may round down. So this
# asks for more until the clock that it will time is at least as fast as the real one.
proc set_clock {processor mhz} {
  for {set asked $mhz} {$asked < 1.5 * $mhz} {set asked [expr {floor($asked) + 1}]} {
    set_property [board asked_mhz] [format %.3f $asked] $processor
    if {[get_property [board given_mhz] $processor] > 0.999 * $mhz} return
  }
  fail "Vivado makes no clock of $mhz MHz or a little more; try another --clock"
}

proc join_pins {from args} {
  foreach to $args {
    connect_bd_net [get_bd_pins $from] [get_bd_pins $to]
  }
}

# An interconnect with one port on each side is a protocol converter, or just wires if none is needed.
proc add_bus {name master slave} {
  set bus [create_bd_cell -type ip -vlnv xilinx.com:ip:axi_interconnect:2.1 $name]
  set_property -dict {CONFIG.NUM_SI 1 CONFIG.NUM_MI 1} $bus
  connect_bd_intf_net [get_bd_intf_pins $master] [get_bd_intf_pins $name/S00_AXI]
  connect_bd_intf_net [get_bd_intf_pins $name/M00_AXI] [get_bd_intf_pins $slave]
  join_pins processor/[board clock] $name/ACLK $name/S00_ACLK $name/M00_ACLK
  join_pins resets/interconnect_aresetn $name/ARESETN
  join_pins resets/peripheral_aresetn $name/S00_ARESETN $name/M00_ARESETN
}

proc make_block_design {} {
  create_bd_design system
  set processor [create_bd_cell -type ip -vlnv [board processor] processor]
  set_property -dict [list {*}[board config]] $processor
  set_clock $processor $::clock_mhz
  foreach {name kind} [board pads] {
    create_bd_intf_port -mode Master -vlnv $kind $name
    connect_bd_intf_net [get_bd_intf_ports $name] [get_bd_intf_pins processor/$name]
  }
  create_bd_cell -type ip -vlnv xilinx.com:ip:proc_sys_reset:5.0 resets
  create_bd_cell -type module -reference $::wrapper kempool0

  join_pins processor/[board clock] resets/slowest_sync_clk kempool0/clk_i
  foreach pin [board port_clocks] {
    join_pins processor/[board clock] processor/$pin
  }
  join_pins processor/[board reset] resets/ext_reset_in
  join_pins resets/peripheral_aresetn kempool0/rst_ni
  add_bus register_bus processor/[board register_port] kempool0/s_axi
  add_bus memory_bus kempool0/m_axi processor/[board memory_port]

  assign_bd_address -offset [board register_base] -range $::register_bytes \
      -target_address_space [get_bd_addr_spaces processor/Data] \
      [get_bd_addr_segs kempool0/s_axi/reg0] -force
  assign_bd_address -offset 0x00000000 -range [board memory_bytes] \
      -target_address_space [get_bd_addr_spaces kempool0/m_axi] \
      [get_bd_addr_segs processor/[board memory]] -force
  validate_bd_design
  save_bd_design
}

proc completes {run} {
  launch_runs $run
  # Newer versions raise an error here if the run fails, and older ones do not.
  catch {wait_on_run $run}
  return [expr {[get_property PROGRESS [get_runs $run]] eq "100%"}]
}

proc log_of {run} {
  return project/kempool.runs/$run/runme.log
}

# Of the open design, which has come as far as `stage`. One that Vivado refuses spoils no other.
proc write_reports {stage} {
  file mkdir reports
  foreach {name command} {
    timing report_timing_summary
    utilisation report_utilization
    fan-out report_high_fanout_nets
    control-sets {report_control_sets -verbose}
    congestion {report_design_analysis -congestion}
    power report_power
  } {
    # Only a placed design has congestion. Before that, its complexity predicts it.
    if {$name eq "congestion" && $stage in {synthesised optimised}} {
      set command {report_design_analysis -complexity}
    }
    if {[catch {{*}$command -file reports/$name.txt} reason]} {
      puts "WARNING: there is no reports/$name.txt: $reason"
    }
  }
}

# Opens the last checkpoint that a failed implementation wrote, and says how far that had come.
proc open_furthest {} {
  foreach {step stage} {routed routed routed_error {partly routed} placed placed opt optimised} {
    set checkpoint project/kempool.runs/impl_1/system_wrapper_$step.dcp
    if {[file exists $checkpoint] && ![catch {open_checkpoint $checkpoint}]} {
      return $stage
    }
  }
  open_run synth_1
  return synthesised
}

proc check_slack {kind slack advice} {
  if {![string is double -strict $slack]} {
    fail "Vivado reports no $kind slack, so the design may have no clock; see reports/timing.txt"
  }
  if {$slack < 0} {
    fail "timing is not met: the $kind slack is [format %.3f $slack] ns. $advice"
  }
}

announce 2 "making the block design"
if {[scan [version -short] %f] < 2020.2} {
  fail "this is Vivado [version -short]; use 2020.2 or later"
}
if {[llength [get_parts -quiet [board part]]] == 0} {
  fail "this Vivado lacks the part [board part]; add its devices with the installer"
}
create_project -force kempool project -part [board part]
add_files -norecurse $sources
update_compile_order -fileset sources_1
make_block_design

# Synthesised as one, and not block by block.
set system [get_files system.bd]
set_property synth_checkpoint_mode None $system
generate_target all $system
add_files -norecurse [make_wrapper -files $system -top]
set_property top system_wrapper [current_fileset]
update_compile_order -fileset sources_1

announce 10 "synthesising"
# Key generation's matrix is one array of 2.8 million bits. The default limit is a million.
set_param synth.elaboration.rodinMoreOptions "rt::set_parameter var_size_limit 16777216"
if {![completes synth_1]} {
  fail "synth_1 failed; see [log_of synth_1]"
}

announce 40 "placing and routing"
set_property strategy Performance_ExplorePostRoutePhysOpt [get_runs impl_1]
if {![completes impl_1]} {
  announce 90 "reporting on the failed run"
  if {[catch {open_furthest} stage]} {
    fail "impl_1 failed; see [log_of impl_1]"
  }
  write_reports $stage
  fail "impl_1 failed; see [log_of impl_1], and reports/ for the $stage design"
}

announce 90 "checking timing"
open_run impl_1
write_reports routed

set setup [get_property SLACK [get_timing_paths -setup]]
set hold [get_property SLACK [get_timing_paths -hold]]
check_slack setup $setup "Try a lower --clock; reports/timing.txt has the paths."
# If Vivado's clock is a hair slower than the board's, that comes out of the slack.
set period [get_property PERIOD [get_clocks [board clock_name]]]
set setup [expr {$setup - max(0, $period - 1000.0 / $clock_mhz)}]
check_slack setup $setup "Try a lower --clock; Vivado timed a period of $period ns."
check_slack hold $hold "A lower clock will not mend that; see reports/timing.txt."
check_slack "pulse width" [get_property STATS.TPWS [get_runs impl_1]] "Try a lower --clock."

announce 95 "writing the bitstream"
write_bitstream -force design.bit
file copy -force project/kempool.gen/sources_1/bd/system/hw_handoff/system.hwh design.hwh
set result [open result.txt w]
puts $result "$stamp [version -short] [format {%.3f %.3f} $setup $hold]"
close $result
