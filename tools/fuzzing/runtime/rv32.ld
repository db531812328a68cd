/* QEMU loads each section where it runs, so nothing is copied at start-up. */
MEMORY {
  FLASH : ORIGIN = 0x80000000, LENGTH = 1M
  RAM : ORIGIN = 0x80200000, LENGTH = 2M
}
ENTRY(reset)
stack_top = ORIGIN(RAM) + LENGTH(RAM);
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) } > FLASH
  .rodata : { *(.rodata* .srodata* .eh_frame*) } > FLASH
  ramfunc : { *(ramfunc) } > RAM
  .data : { *(.data* .sdata*) } > RAM
  .bss : { *(.bss* .sbss*) } > RAM
}
