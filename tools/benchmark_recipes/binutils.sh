# gold and objdump, by binutils' own configure and make.
tar -xf "$PACKAGES"/usr/src/binutils/binutils-*.tar.xz
mv binutils-* source
export MAKEINFO=true
source/configure --enable-gold --disable-{ld,gas,gprof,gprofng,nls,werror} \
  --without-{zstd,debuginfod,msgpack} CFLAGS="$SIZE_FLAGS -w" CXXFLAGS="$SIZE_FLAGS -w" \
  LDFLAGS="-fuse-ld=lld -Wl,--gc-sections"
make -j"$JOBS" MAKEINFO=true configure-{gold,binutils} all-{bfd,opcodes,libctf,libsframe,libiberty,zlib}
make -j"$JOBS" -C gold ld-new
make -j"$JOBS" -C binutils objdump
make -C gold EXEEXT=.nogc LDFLAGS=-fuse-ld=lld ld-new.nogc
make -C binutils EXEEXT=.nogc LDFLAGS=-fuse-ld=lld objdump.nogc
