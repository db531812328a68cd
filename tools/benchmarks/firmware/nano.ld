/* For newlib-nano with semihosting. QEMU loads the data where it is used. */
MEMORY {
  FLASH : ORIGIN = 0, LENGTH = 1M
  RAM : ORIGIN = 0x20000000, LENGTH = 4M
}
ENTRY(_start)
SECTIONS {
  __stack = ORIGIN(RAM) + LENGTH(RAM);
  .text : {
    KEEP(*(.vectors))
    *(.text*)
    KEEP(*(.init))
    KEEP(*(.fini))
    *(.rodata*)
  } > FLASH
  .ARM.extab : { *(.ARM.extab*) } > FLASH
  .ARM.exidx : { __exidx_start = .; *(.ARM.exidx*) __exidx_end = .; } > FLASH
  .init_array : {
    __init_array_start = .;
    KEEP(*(SORT(.init_array.*) .init_array))
    __init_array_end = .;
  } > FLASH
  .data : { *(.data*) } > RAM
  .bss : { __bss_start__ = .; *(.bss* COMMON) . = ALIGN(8); __bss_end__ = .; } > RAM
  end = .;
  __end__ = .;
}
