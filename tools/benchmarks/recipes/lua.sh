# The stand-alone interpreter. Its seeds are fixed, so that runs are repeatable.
source=$SOURCES/lupa/third-party/lua54
objects=$(cd "$source" && ls l*.c | grep -v ltests | sed 's,\.c,.o,')
make -j"$JOBS" -f /dev/null VPATH="$source" CFLAGS="$SIZE_FLAGS" \
  CPPFLAGS="-DLUA_USE_POSIX '-Dluai_makeseed(state)=1' '-Dl_randomizePivot()=1'" $objects
$CC $SIZE_FLAGS $LINK_FLAGS $objects -lm -o lua
