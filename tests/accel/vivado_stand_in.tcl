# Stands in for `vivado -mode batch -source SCRIPT`, and builds nothing. It refuses any command,
# option, file, cell, pin, property or address block that it does not know, and records the rest in
# calls.txt. `catalogue` (see vivado_support.py) has the vendor's blocks, and `scene` the outcome.

source [lindex $argv 0]
if {[lrange $argv 1 3] ne {-mode batch -source} || $argc != 5} {error "bad arguments: $argv"}
set calls [open calls.txt w]
fconfigure $calls -buffering line
array set state {part {} files {} top {} done {} valid 0 open {} addresses {}}

# Defines a Vivado command. `options` gives the number of values that each takes; `o` gets them.
proc command {name options arguments body} {
  proc ::impl_$name [list o {*}$arguments] "global state cells objects nets scene; $body"
  interp alias {} $name {} dispatch $name $options
}

proc dispatch {name options args} {
  puts $::calls [list $name {*}$args]
  set given {}
  set plain {}
  while {[llength $args]} {
    set args [lassign $args word]
    if {![string match {-[a-z]*} $word]} {
      lappend plain $word
    } elseif {![dict exists $options $word]} {
      error "$name has no option $word"
    } elseif {[dict get $options $word]} {
      set args [lassign $args value]
      dict set given $word $value
    } else {
      dict set given $word 1
    }
  }
  return [impl_$name $given {*}$plain]
}

proc need {condition message} {
  if {![uplevel 1 [list expr $condition]]} {error $message}
}

proc object {kind name} {
  need {[info exists ::objects($kind:$name)]} "there is no $kind $name"
  return $kind:$name
}

proc slurp {path} {
  set file [open $path]
  try {read $file} finally {close $file}
}

proc spill {path text} {
  file mkdir [file dirname $path]
  set file [open $path w]
  try {puts $file $text} finally {close $file}
}

# ---- The project

command version {-short 0} {} {dict get $scene version}
command set_param {} {name value} {need {$name eq "synth.elaboration.rodinMoreOptions"} "no $name"}
command get_parts {-quiet 0} {part} {lsearch -inline -exact [dict get $scene parts] $part}
command current_fileset {} {} {object fileset sources_1}
command update_compile_order {-fileset 1} {} {object fileset [dict get $o -fileset]}
command get_files {} {name} {object file $name}
command get_runs {} {name} {object run $name}

command create_project {-force 0 -part 1} {name folder} {
  need {[dict exists $o -force] || ![file exists $folder]} "$folder exists"
  file delete -force $folder
  array set state [list part [dict get $o -part] generated $folder/$name.gen/sources_1/bd]
  set state(runs) $folder/$name.runs
  set objects(fileset:sources_1) {top {}}
  set objects(run:synth_1) {PROGRESS 0%}
  set objects(run:impl_1) [list PROGRESS 0% strategy {} STATS.TPWS [dict get $scene pulse]]
}

command add_files {-norecurse 0} {paths} {
  foreach path $paths {
    need {[file isfile $path]} "there is no file $path"
    lappend state(files) $path
  }
}

command get_property {} {name object} {dict get $objects($object) $name}

command set_property {-dict 1} {args} {
  set object [lindex $args end]
  foreach {name value} [expr {[dict exists $o -dict] ? [dict get $o -dict] : [lrange $args 0 1]}] {
    need {[dict exists $objects($object) $name]} "$object has no property $name"
    dict set objects($object) $name $value
    # As Vivado does, this divides a PLL that is not the board's, and rounds down.
    if {[regexp {^CONFIG.(?:PCW_FPGA0_PERIPHERAL|.*PL0_REF_CTRL)_+FREQMHZ$} $name]} {
      set state(mhz) [expr {1499.985 / ceil(1499.985 / $value)}]
      foreach given [dict keys $objects($object)] {
        if {[regexp {ACT_FPGA0_PERIPHERAL|PL0_REF_CTRL__ACT} $given]} {
          dict set objects($object) $given $state(mhz)
        }
      }
    }
  }
}

# ---- The block design

# The pins and interfaces of a module, from its ports and their attributes.
proc referenced {module} {
  foreach path $::state(files) {
    set text [slurp $path]
    if {[file extension $path] eq ".v" && [regexp "module $module \\(" $text]} break
    unset text
  }
  need {[info exists text]} "no plain Verilog file has the module $module"
  set block {parameters {} pins {} interfaces {} segments {} spaces {}}
  set port {INFO = "xilinx.com:\w+:(\w+):1.0 (\w+) (\w+)" \*\)\s+(?:\(\* [^\n]*\s+)?(in|out)put wire}
  foreach {- kind name role way} [regexp -all -inline $port $text] {
    if {$kind ne "aximm"} {
      set about [list [dict get {in I out O} $way] [dict get {clock clk reset rst} $kind] {}]
      dict set block pins $name $about
    } elseif {$role eq "ARVALID" && $way eq "in"} {
      dict set block interfaces $name {SLAVE {}}
      dict set block segments $name/reg0 0x1000
    } elseif {$role eq "ARVALID"} {
      dict set block interfaces $name {MASTER {}}
      dict lappend block spaces $name
    }
  }
  return [dict set block vlnv xilinx.com:module_ref:$module:1.0]
}

command create_bd_design {} {name} {
  set state(design) $name
  set objects(file:$name.bd) {synth_checkpoint_mode Hierarchical}
}

command create_bd_cell {-type 1 -vlnv 1 -reference 1} {name} {
  need {![info exists cells($name)]} "there is a cell $name already"
  if {[dict get $o -type] eq "module"} {
    set cells($name) [referenced [dict get $o -reference]]
  } else {
    set wanted [dict get $o -vlnv]
    set known [concat [dict keys $::catalogue $wanted] [dict keys $::catalogue $wanted:*]]
    need {[llength $known] == 1} "there is no IP $wanted"
    set cells($name) [dict get $::catalogue [lindex $known 0]]
    need {[string match [dict get $cells($name) parts] $state(part)]} "$wanted is for another part"
  }
  set objects(cell:$name) [dict get $cells($name) parameters]
  return cell:$name
}

# Whether a cell's configuration gives it a pin or an interface with this condition.
proc present {cell condition} {
  lassign $condition name least
  return [expr {$condition eq {} || [dict get $::objects(cell:$cell) $name] >= $least}]
}

proc member {kind path} {
  regexp {^([^/]+)/(.+)$} $path - cell name
  need {[info exists ::cells($cell)] && [dict exists $::cells($cell) $kind $name]} "no $path in $kind"
  set found [dict get $::cells($cell) $kind $name]
  need {$kind eq "segments" || [present $cell [lindex $found end]]} "$path is not switched on"
  return [list $kind $path {*}$found]
}

command get_bd_pins {} {path} {member pins $path}
command get_bd_intf_pins {} {path} {member interfaces $path}
command get_bd_addr_segs {} {path} {member segments $path}
command get_bd_intf_ports {} {name} {list interfaces [object port $name] SLAVE {}}

command create_bd_intf_port {-mode 1 -vlnv 1} {name} {
  set kind [string map {_rtl: :} [dict get $o -vlnv]]
  need {[dict get $::pads $name] eq $kind} "$name is no $kind"
  set objects(port:$name) {}
}

command get_bd_addr_spaces {} {path} {
  lassign [split $path /] cell name
  need {$name in [dict get $cells($cell) spaces]} "there is no address space $path"
  return $path
}

proc connect {kind ways from to} {
  need {[lindex $from 0] eq $kind && [lindex $to 0] eq $kind} "$from and $to are not both $kind"
  if {[lindex $to 2] eq [lindex $ways 0]} {lassign [list $to $from] from to}
  need {[list [lindex $from 2] [lindex $to 2]] eq $ways} "$from can't drive $to"
  need {[lindex $from 3] eq [lindex $to 3] || $kind eq "interfaces"} "$to is another kind of pin"
  need {![info exists ::nets([lindex $to 1])]} "$to has two drivers"
  set ::nets([lindex $to 1]) [lindex $from 1]
}

command connect_bd_net {} {from to} {connect pins {O I} $from $to}
command connect_bd_intf_net {} {from to} {connect interfaces {MASTER SLAVE} $from $to}

command assign_bd_address {-offset 1 -range 1 -target_address_space 1 -force 0} {segment} {
  lassign $segment - path most
  lassign [list [dict get $o -offset] [dict get $o -range]] offset range
  need {$range <= $most && $offset % $range == 0} "$path can't have $range bytes at $offset"
  lappend state(addresses) [dict get $o -target_address_space] $path $offset $range
}

command validate_bd_design {} {} {
  set joined [array get nets]
  foreach cell [array names cells] {
    foreach kind {pins interfaces} {
      dict for {name about} [dict get $cells($cell) $kind] {
        set optional [expr {[lindex $about 0] eq "O" || $name in $::tied_off}]
        if {!$optional && [present $cell [lindex $about end]]} {
          need {"$cell/$name" in $joined} "$cell/$name is not connected"
        }
      }
    }
  }
  set state(valid) 1
}

command save_bd_design {} {} {
  spill nets.txt [join [lmap to [lsort [array names nets]] {list $to $nets($to)}] \n]
}

# A .hwh with the processor's real parameters, the divisors among them, and the register block.
command generate_target {} {targets design} {
  need {$state(valid) && $targets eq "all" && [info exists objects($design)]} "nothing to generate"
  set bus {VLNV="xilinx.com:interface:aximm:1.0"}
  foreach {space path offset range} $state(addresses) {
    if {[string match */Data $space]} break
  }
  lassign [split $path /] block slave segment
  set ps [file dirname $space]
  set master [file tail $nets([file dirname $nets($block/$slave)]/S00_AXI)]
  set xml "<EDKSYSTEM><SYSTEMINFO NAME=\"$state(design)\"/><EXTERNALPORTS/><MODULES>\n"
  foreach cell [list $ps $block] {
    set vlnv [dict get $cells($cell) vlnv]
    append xml "<MODULE INSTANCE=\"$cell\" FULLNAME=\"/$cell\" VLNV=\"$vlnv\"" \
        " MODTYPE=\"[lindex [split $vlnv :] 2]\" IS_PL=\"[expr {$cell eq $ps ? {FALSE} : {TRUE}}]\">\n"
    dict for {name value} $objects(cell:$cell) {
      set value [string map {< &lt; > &gt; & &amp;} $value]
      append xml "<PARAMETER NAME=\"[string range $name 7 end]\" VALUE=\"$value\"/>\n"
    }
    if {$cell eq $ps} {
      append xml "<BUSINTERFACE NAME=\"$master\" TYPE=\"MASTER\" $bus/><MEMRANGE" \
          " INSTANCE=\"$block\" ADDRESSBLOCK=\"$segment\" MEMTYPE=\"REGISTER\"" \
          " BASEVALUE=\"$offset\" HIGHVALUE=\"[format 0x%X [expr {$offset + $range - 1}]]\"" \
          " MASTERBUSINTERFACE=\"$master\" SLAVEBUSINTERFACE=\"$slave\"/>"
    } else {
      append xml "<BUSINTERFACE NAME=\"$slave\" TYPE=\"SLAVE\" $bus/>"
    }
    append xml "</MODULE>\n"
  }
  spill $state(generated)/$state(design)/hw_handoff/$state(design).hwh "$xml</MODULES></EDKSYSTEM>"
}

command make_wrapper {-files 1 -top 0} {} {
  need {[dict get $o -files] eq "file:$state(design).bd"} "that is no block design"
  set path $state(generated)/$state(design)/hdl/$state(design)_wrapper.v
  spill $path {}
  return $path
}

# ---- The runs

command launch_runs {} {run} {
  set top [dict get $objects(fileset:sources_1) top]
  need {[lsearch $state(files) */$top.v] >= 0} "there is no top level $top"
  need {$run eq "synth_1" || "synth_1" in $state(done)} "nothing is synthesised"
  set state(running) [object run $run]
}

command wait_on_run {} {run} {
  need {$state(running) eq "run:$run"} "$run was not launched"
  if {$run eq [dict get $scene failing]} {
    if {$run eq "synth_1"} {puts {ERROR: [Synth 8-439] module 'missing' not found}}
    set top [dict get $objects(fileset:sources_1) top]
    foreach step [dict get $scene checkpoints] {spill $state(runs)/$run/${top}_$step.dcp $step}
    error "run $run failed"
  }
  if {$run eq [dict get $scene hanging]} {
    spill waiting.txt [exec /bin/sleep 600 &]
    after 600000
  }
  dict set objects(run:$run) PROGRESS 100%
  lappend state(done) $run
}

command open_checkpoint {} {path} {set state(open) [string trim [slurp $path]]}

command open_run {} {run} {
  need {$run in $state(done)} "$run has no design"
  if {$run eq "synth_1"} {return [set state(open) synth]}
  foreach kind {setup hold} {set objects(path:-$kind) [list SLACK [dict get $scene $kind]]}
  set name [expr {[string match xc7* $state(part)] ? "clk_fpga_0" : "clk_pl_0"}]
  set objects(clock:$name) [list PERIOD [format %.3f [expr {1000 / $state(mhz)}]]]
  set state(open) routed
}

command get_timing_paths {-setup 0 -hold 0} {} {object path [dict keys $o]}
command get_clocks {} {name} {object clock $name}

# Each report holds the step that its design had come to, and its options.
foreach {report options} {
  report_timing_summary {}
  report_utilization {}
  report_high_fanout_nets {}
  report_control_sets {-verbose 0}
  report_design_analysis {-congestion 0 -complexity 0}
  report_power {}
} {
  command $report [list -file 1 {*}$options] {} "set report $report; [string trim {
    need {$state(open) ne {}} "no design is open"
    need {$report ni [dict get $scene refused]} "$report needs a licence"
    need {![dict exists $o -congestion] || $state(open) ni {synth opt}} "nothing is placed"
    set file [open [dict get $o -file] w]
    puts $file [list $state(open) {*}[dict keys [dict remove $o -file]]]
    close $file
  }]"
}

command write_bitstream {-force 0} {path} {
  need {$state(open) eq "routed"} "no routed design is open"
  spill $path "not a bitstream"
}

source [lindex $argv 4]
