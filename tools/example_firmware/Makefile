# A data logger for QEMU's lm3s6965evb, a Cortex-M3. At -Oz it overflows its flash.
CC = clang-22
CFLAGS = --target=thumbv7m-none-eabi -mcpu=cortex-m3 -Oz -flto -ffreestanding \
  -ffunction-sections -fdata-sections $(FLAGS)
LDFLAGS = -nostdlib -fuse-ld=lld -Wl,-T,board.ld,--gc-sections,--icf=all $(LINK_FLAGS)
OBJECTS = $(patsubst %.c,%.o,$(wildcard *.c))

logger.elf: $(OBJECTS) board.ld
	$(CC) $(CFLAGS) $(LDFLAGS) $(OBJECTS) -o $@

run: logger.elf
	qemu-system-arm -M lm3s6965evb -nographic -monitor none -semihosting -kernel $<

clean:
	rm -f *.o logger.elf

.PHONY: run clean
