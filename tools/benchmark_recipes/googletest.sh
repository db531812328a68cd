# Both libraries and the samples, by googletest's own CMake files. Samples 9 and 10
# have their own main(), so the measured program links the other eight.
source=$PACKAGES/usr/src/googletest
cmake -S "$source" -B . -DCMAKE_C_FLAGS="$SIZE_FLAGS" -DCMAKE_CXX_FLAGS="$SIZE_FLAGS" \
  -DCMAKE_EXE_LINKER_FLAGS="-fuse-ld=lld -Wl,--gc-sections" -Dgtest_build_samples=ON \
  -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
make -j"$JOBS"

objects=$(ls googlemock/CMakeFiles/gmock{,_main}.dir/src/*.o googletest/CMakeFiles/gtest.dir/src/*.o \
  googletest/CMakeFiles/sample[1-8]_unittest.dir/samples/*.o | grep -v sample5_unittest.dir/samples/sample1)
$CXX -fuse-ld=lld $objects -o samples.nogc
$CXX -fuse-ld=lld -Wl,--gc-sections $objects -o samples
