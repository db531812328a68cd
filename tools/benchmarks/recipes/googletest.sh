# Both libraries and the samples, by googletest's own CMake files. Samples 9 and 10
# have their own main(), so the measured program links the other eight.
source=$PACKAGES/usr/src/googletest
cmake -S "$source" -B . -G Ninja -DCMAKE_C_FLAGS="$SIZE_FLAGS" -DCMAKE_CXX_FLAGS="$SIZE_FLAGS" \
  -DCMAKE_EXE_LINKER_FLAGS="$LINK_FLAGS" -Dgtest_build_samples=ON -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
objects=$(ninja -t targets all | cut -d: -f1 | grep '\.o$' | grep -v sample5_unittest.dir/samples/sample1 |
  grep -E '/(gmock(_main)?|gtest|sample[1-8]_unittest)\.dir/' | sort)
ninja -j"$JOBS" $objects
$CXX $SIZE_FLAGS $LINK_FLAGS $objects -o samples
