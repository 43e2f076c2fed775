/* Puts the code of a plain visdev_open() side by side. Every 64 kB that a first call touches costs it a page fault.
 * The patterns match Rust's mangled names. One that goes stale costs time, and nothing else. */
SECTIONS {
  .text.visdev_open : {
    *(.text.visdev_* .text._ZN6visdev3ffi8boundary9status_of* .text._ZN6visdev3ffi7options7Options7resolve*)
    *(.text._ZN6visdev5query5Query* .text._ZN6visdev5query5setup* .text._ZN6visdev5query6answer4list*)
    *(.text._ZN6visdev5query6answer5Draft7predict* .text._ZN6visdev5query6answer5Draft6finish*)
    *(.text._ZN6visdev6kernel5files* .text._ZN6visdev6kernel6survey* .text._ZN6visdev6kernel3pci*)
    *(.text._ZN6visdev6kernel11read_vendor* .text._ZN6visdev6kernel8discover* .text._ZN6visdev6kernel3amd*)
    *(.text._ZN6visdev4mask* .text._ZN6visdev5model* .text._ZN6visdev7machine* .text._ZN6visdev3sys*)
    *(.text._ZN6visdev6advice5notes* .text._ZN6visdev6advice8findings* .text._ZN6visdev6advice9variables*)
    *(.text._ZN6visdev6advice6access* .text.*is_launcher_variable* .text.*is_placement_variable*)
    *(.text.*visdev..model* .text.*visdev..kernel* .text.*visdev..query* .text.*once_cell*)
    *(.text.*raw_vec* .text.unlikely.*raw_vec* .text.*__rust_*alloc* .text._ZN4core3str* .text._R*4core3str*)
    *(.text._R*4core3fmt5write* .text._R*4core3fmt*Formatter*pad* .text._R*4core3fmt3num3imp* .text._R*5alloc3fmt*)
    *(.text._R*3std3sys2fs* .text._R*3std2fs* .text._R*3ffi5c_str* .text._R*6memchr* .text._R*5alloc6string*)
  }
  /* Without this the garbage collector drops the unwind tables, and a panic could not be caught. */
  .eh_frame : { KEEP(*(.eh_frame)) }
}
