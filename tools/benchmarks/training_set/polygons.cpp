// Clips, widens and simplifies polygons.
#include "clipper.hpp"
#include <iostream>

int main(int count, char **) {
  using namespace ClipperLib;
  Path shape;
  for (cInt x, y; std::cin >> x >> y;)
    shape.emplace_back(x, y);
  Paths sums, wide;
  MinkowskiSum(shape, shape, sums, true);
  ClipperOffset offset;
  offset.AddPaths(sums, JoinType(count), etClosedPolygon);
  offset.Execute(wide, count);
  Clipper clipper;
  clipper.AddPaths(wide, ptSubject, true);
  clipper.AddPath(shape, ptClip, true);
  PolyTree tree;
  clipper.Execute(ClipType(count), tree);
  PolyTreeToPaths(tree, wide);
  SimplifyPolygons(wide);
  CleanPolygons(wide);
  std::cout << wide;
}
