. "$RECIPES/binutils.sh"
make -j"$JOBS" MAKEINFO=true configure-{gold,bfd} all-{libiberty,zlib}
make -C bfd bfdver.h
make -j"$JOBS" -C gold ld-new
