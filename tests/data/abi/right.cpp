#define SELF right
#define OTHER left
#include "side.cpp"

uint32_t Square::code(int32_t salt) { return salt * sides() + tag; }
