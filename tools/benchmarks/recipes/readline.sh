# C to train on: readline and two more of gdb's libraries, none of which objdump links.
tar -xf "$PACKAGES"/usr/src/gdb.tar.*
for library in readline/readline libdecnumber libbacktrace; do
  mkdir -p "build/$library"
  (
    cd "build/$library"
    "$OLDPWD"/gdb/$library/configure --disable-shared CFLAGS="$SIZE_FLAGS -w"
    make -j"$JOBS"
  )
done
