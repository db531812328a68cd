. "$RECIPES/binutils.sh"
make -j"$JOBS" MAKEINFO=true configure-binutils all-{bfd,opcodes,libctf,libsframe,libiberty,zlib}
make -j"$JOBS" -C binutils objdump
