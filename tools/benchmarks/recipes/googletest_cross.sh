# googletest and samples 1 to 8, for $TARGET. WASI has no exceptions, threads or signals.
source=$PACKAGES/usr/src/googletest/googletest
flags="--target=$TARGET $SIZE_FLAGS -I$source -I$source/include"
if [[ $TARGET = wasm* ]]; then
  flags+=" -w -fno-exceptions -D_WASI_EMULATED_SIGNAL -DGTEST_HAS_STREAM_REDIRECTION=0"
  LINK_FLAGS="${LINK_FLAGS/,--icf=all/} -lwasi-emulated-signal"
fi
printf '%s\n' "$source"/src/gtest{-all,_main}.cc "$source"/samples/sample{[124],[1-8]_unittest}.cc |
  xargs -n1 -P"$JOBS" $CXX $flags -c
$CXX $flags $LINK_FLAGS *.o -o samples
