# The Go package ships libsass's sources without their build files.
source=$PACKAGES/usr/share/gocode/src/github.com/bep/golibsass/libsass_src
objects=$(cd "$source/src" && ls *.cpp cencode.c memory/*.cpp | sed 's,.*/,,; s,\.c.*,.o,')
make -j"$JOBS" -f /dev/null VPATH="$source/src:$source/src/memory:$RECIPES" \
  CPPFLAGS="-I$source/include -w" CFLAGS="$SIZE_FLAGS" CXXFLAGS="-std=c++11 $SIZE_FLAGS" \
  $objects sass_driver.o
$CXX $SIZE_FLAGS $LINK_FLAGS $objects sass_driver.o -o sass
