#define SELF left
#define OTHER right
#include "side.cpp"

Floats Shape::scaled(float by) const { return {by, by * sides(), 0}; }
