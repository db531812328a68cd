# The example programs that ship in the package.
for folder in "$RECIPES"/../../compiler_opt/examples/*/; do
  name=$(basename "$folder")
  objects=$(cd "$folder" && ls *.c* | sed 's,\.c.*,.o,')
  mkdir "$name.dir"
  make -j"$JOBS" -C "$name.dir" -f /dev/null VPATH="$(realpath "$folder")" \
    CFLAGS="-std=c11 $SIZE_FLAGS" CXXFLAGS="-std=c++17 $SIZE_FLAGS" $objects
  $CXX $SIZE_FLAGS $LINK_FLAGS "$name.dir"/*.o -o "$name"
done
