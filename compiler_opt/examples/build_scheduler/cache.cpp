// Decides which targets are out of date, with least-recently-used eviction.
#include "cache.h"

#include <string_view>

namespace build {
namespace {

class hasher {
public:
  hasher &add(std::string_view text) {
    for (unsigned char byte : text)
      mix(byte);
    return add(text.size());
  }
  hasher &add(fingerprint number) {
    for (int shift = 0; shift < 64; shift += 8)
      mix(static_cast<unsigned char>(number >> shift));
    return *this;
  }
  fingerprint value() const { return state_; }

private:
  void mix(unsigned char byte) { state_ = (state_ ^ byte) * 0x100000001b3ULL; }
  fingerprint state_ = 0xcbf29ce484222325ULL;
};

} // namespace

bool action_cache::touch(fingerprint key) {
  auto found = index_.find(key);
  if (found == index_.end()) {
    ++misses_;
    return false;
  }
  ++hits_;
  recent_.splice(recent_.begin(), recent_, found->second);
  return true;
}

void action_cache::insert(fingerprint key) {
  recent_.push_front(key);
  index_[key] = recent_.begin();
  for (; recent_.size() > capacity_; ++evictions_) {
    index_.erase(recent_.back());
    recent_.pop_back();
  }
}

target_list action_cache::refresh(const target_list &order,
                                  const source_tree &sources) {
  std::unordered_map<std::string_view, fingerprint> outputs;
  target_list stale;
  for (const target *step : order) {
    hasher hash;
    hash.add(step->command);
    for (const auto &input : step->inputs) {
      if (auto built = outputs.find(input); built != outputs.end())
        hash.add(built->second);
      else if (auto file = sources.find(input); file != sources.end())
        hash.add(file->first).add(file->second);
      else
        throw build_error(step->name + " needs missing file " + input);
    }
    outputs.emplace(step->name, hash.value());
    if (!touch(hash.value())) {
      insert(hash.value());
      stale.push_back(step);
    }
  }
  return stale;
}

std::string action_cache::summary() const {
  return std::to_string(hits_) + " hits, " + std::to_string(misses_) +
         " misses, " + std::to_string(evictions_) + " evictions";
}

} // namespace build
