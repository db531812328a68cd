// Simulated parallel execution of build steps.
#pragma once

#include "graph.h"

namespace build {

struct job {
  const target *what;
  int worker;
  int start;

  int finish() const { return start + what->cost; }
};

// `order` must list every target after its inputs.
std::vector<job> schedule(const target_list &order, int workers);

} // namespace build
