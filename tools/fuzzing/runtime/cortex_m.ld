/* QEMU loads each section where it runs, so nothing is copied at start-up. */
MEMORY {
  FLASH : ORIGIN = 0, LENGTH = 1M
  RAM : ORIGIN = 0x20000000, LENGTH = 2M
}
ENTRY(main)
stack_top = ORIGIN(RAM) + LENGTH(RAM);
SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) } > FLASH
  .rodata : { *(.rodata*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  ramfunc : { *(ramfunc) } > RAM
  .data : { *(.data*) } > RAM
  .bss : { *(.bss*) } > RAM
}
