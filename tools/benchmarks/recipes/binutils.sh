# Configures binutils by its own scripts. gold.sh and objdump.sh go on from here.
tar -xf "$PACKAGES"/usr/src/binutils/binutils-*.tar.xz
mv binutils-* source
export MAKEINFO=true AR="$LLVM_BIN/llvm-ar" RANLIB="$LLVM_BIN/llvm-ranlib" NM="$LLVM_BIN/llvm-nm"
source/configure --enable-gold --disable-{ld,gas,gprof,gprofng,nls,werror} \
  --without-{zstd,debuginfod,msgpack} CFLAGS="$SIZE_FLAGS -w" CXXFLAGS="$SIZE_FLAGS -w" \
  LDFLAGS="$LINK_FLAGS"
