// Build targets and the dependencies between them.
#pragma once

#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

namespace build {

struct build_error : std::runtime_error {
  using runtime_error::runtime_error;
};

struct target {
  std::string name;
  std::vector<std::string> inputs;
  std::string command;
  int cost = 1;
};

using target_list = std::vector<const target *>;

class graph {
public:
  void add(target entry);
  bool produces(const std::string &name) const { return targets_.count(name); }
  const target &at(const std::string &name) const;
  std::size_t size() const { return targets_.size(); }

  target_list build_order(const std::string &goal) const;
  std::set<std::string> affected_by(const std::string &file) const;

private:
  std::map<std::string, target> targets_;
  std::multimap<std::string, std::string> consumers_;
};

graph parse_manifest(const std::string &text);

template <typename Range>
std::string join(const Range &parts, const char *separator) {
  std::string result;
  for (const auto &part : parts) {
    if (!result.empty())
      result += separator;
    result += part;
  }
  return result;
}

} // namespace build
