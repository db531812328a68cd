# newlib for Cortex-M3, by its own configure and make, linked into a firmware that can run.
tar -xf "$PACKAGES"/usr/src/newlib/newlib-*.tar.xz --one-top-level=source --strip-components=1
CC="$CC --target=thumbv7m-none-eabi -mcpu=cortex-m3 -std=gnu17 -w -Wno-error=implicit-function-declaration -Wno-error=int-conversion"
source/newlib/configure --host=arm-none-eabi --disable-{multilib,newlib-supplied-syscalls} \
  CC="$CC" CFLAGS="$SIZE_FLAGS" AR="$LLVM_BIN/llvm-ar" RANLIB="$LLVM_BIN/llvm-ranlib" \
  AS="$CC" READELF="$LLVM_BIN/llvm-readelf"
make -j"$JOBS"

$CC $SIZE_FLAGS -I targ-include -I source/newlib/libc/include -c "$RECIPES/firmware.c"
# Debian has no compiler-rt for bare-metal Arm, so soft floating point is libgcc's.
libgcc=$(ls "$PACKAGES"/usr/lib/gcc/arm-none-eabi/*/thumb/v7-m/nofp/libgcc.a)
# LTO drops these two before the code generator calls them, and lld does not complain.
kept=-Wl,-u,__aeabi_memclr4,-u,__aeabi_memcpy
$CC $SIZE_FLAGS $LINK_FLAGS -nostdlib -Wl,-e,reset $kept firmware.o libc.a libm.a "$libgcc" -o firmware
