// Content fingerprints and a bounded cache of finished build steps.
#pragma once

#include "graph.h"

#include <cstdint>
#include <list>
#include <unordered_map>

namespace build {

using fingerprint = std::uint64_t;
using source_tree = std::map<std::string, std::string>;

class action_cache {
public:
  explicit action_cache(std::size_t capacity) : capacity_(capacity) {}

  // Returns the targets that must run, and remembers them as built.
  target_list refresh(const target_list &order, const source_tree &sources);
  std::string summary() const;

private:
  bool touch(fingerprint key);
  void insert(fingerprint key);

  std::size_t capacity_;
  std::list<fingerprint> recent_;
  std::unordered_map<fingerprint, std::list<fingerprint>::iterator> index_;
  unsigned hits_ = 0, misses_ = 0, evictions_ = 0;
};

} // namespace build
