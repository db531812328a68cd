/* What picolibc's start-up code needs, in a form that lld takes. */
ENTRY(_start)
SECTIONS {
  __stack = ORIGIN(RAM) + LENGTH(RAM);
  .init : { KEEP(*(.text.init.enter .data.init.enter)) } > FLASH
  .text : { *(.text .text.*) } > FLASH
  .rodata : { *(.rodata .rodata.* .srodata .srodata.* .data.rel.ro*) } > FLASH
  .got : { *(.got .got.*) } > FLASH
  .init_array : {
    __preinit_array_start = .;
    __preinit_array_end = .;
    __init_array_start = .;
    KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array))
    __init_array_end = .;
    __fini_array_start = .;
    __fini_array_end = .;
  } > FLASH
  .data : ALIGN(8) {
    __data_start = .;
    *(.data .data.*)
    PROVIDE(__global_pointer$ = . + 0x800);
    *(.sdata .sdata.*)
    . = ALIGN(8);
  } > RAM AT> FLASH
  __data_source = LOADADDR(.data);
  __data_size = SIZEOF(.data);
  .tbss (NOLOAD) : ALIGN(16) { *(.tbss .tbss.*) } > RAM
  .bss (NOLOAD) : ALIGN(16) {
    __bss_start = .;
    __tls_base = .;
    . += 32;
    *(.sbss .sbss.* .bss .bss.* COMMON)
    . = ALIGN(16);
  } > RAM
  __bss_size = SIZEOF(.bss);
  __arm32_tls_tcb_offset = 8;
  __arm64_tls_tcb_offset = 16;
  .heap (NOLOAD) : { __heap_start = .; . += 1M; __heap_end = .; } > RAM
  /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .eh_frame*) }
}
