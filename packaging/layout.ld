/* Puts the code of a plain visdev_open() side by side. Every 64 kB that a first call touches costs it a page fault.
 * The patterns match Rust's mangled names. One that goes stale costs time, and nothing else. */
SECTIONS {
  .text.visdev_open : {
    /* Ours. */
    *(.text.visdev_* .text._ZN6visdev3ffi8boundary* .text._ZN6visdev3ffi7options7Options7resolve*)
    *(.text._ZN6visdev5query5Query* .text._ZN6visdev5query5setup* .text._ZN6visdev5query6answer4list*)
    *(.text.*5Draft7predict* .text.*5Draft6finish* .text.*5Draft9certainty*)
    *(.text._ZN6visdev6kernel5files* .text._ZN6visdev6kernel6survey* .text._ZN6visdev6kernel3pci*)
    *(.text._ZN6visdev6kernel11read_vendor* .text._ZN6visdev6kernel8discover* .text._ZN6visdev6kernel3amd*)
    *(.text._ZN6visdev4mask* .text._ZN6visdev5model* .text._ZN6visdev7machine* .text._ZN6visdev3sys*)
    *(.text._ZN6visdev6advice5notes* .text._ZN6visdev6advice8findings* .text._ZN6visdev6advice9variables*)
    *(.text._ZN6visdev6advice6access* .text.*is_launcher_variable* .text.*is_placement_variable*)
    *(.text.*visdev..model* .text.*visdev..kernel* .text.*visdev..query* .text.*once_cell*)
    /* The standard library's, generic and then precompiled. */
    *(.text._ZN4core3ptr* .text._ZN4core3str* .text._ZN4core3fmt* .text._ZN4core3ops* .text._ZN4core6option*)
    *(.text._ZN4core5tuple* .text._ZN4core5slice2* .text._ZN4core5slice*insertion_sort_shift_left*)
    *(.text._ZN4core4iter*7collect* .text._ZN*GenericShunt*4next* .text._ZN*Chain*4next* .text._ZN*Map*4next*)
    *(.text._ZN5alloc3vec* .text._ZN5alloc3str* .text._ZN5alloc5slice* .text._ZN*alloc..vec..*)
    *(.text._ZN*core..str..pattern* .text._ZN*SliceIndex* .text._ZN*RF*core..fmt..Display*)
    *(.text.*raw_vec* .text.unlikely.*raw_vec* .text.*__rust_*alloc* .text._R*4core3str* .text._R*4core4char7methods*)
    *(.text._R*4core3fmt5write* .text._R*4core3fmt*Formatter*pad* .text._R*4core3fmt3num* .text._R*3fmtRe*Display*)
    *(.text._R*3std3sys2fs* .text._R*3std2fs* .text._R*3ffi?[co]*_str* .text._R*6memchr* .text._R*5Error4kind)
    *(.text._R*5alloc3fmt* .text._R*5alloc6string* .text._R*5alloc5boxed* .text._R*3VechE7reserve*)
    *(.text._R*4core5slice*starts_with* .text._R*4core5slice5ascii* .text._R*from_ascii_radix .text.*init_wrapper)
  }
  /* Without this the garbage collector drops the unwind tables, and a panic could not be caught. */
  .eh_frame : { KEEP(*(.eh_frame)) }
}
