// Looks up, merges and compares JSON values.
#include "json.h"

namespace json {

const char *Value::typeName() const {
  static const char *const names[] = {"null",   "boolean", "number",
                                      "string", "array",   "object"};
  return names[data_.index()];
}

const Value *Value::find(std::string_view key) const {
  const auto *members = std::get_if<Object>(&data_);
  if (!members)
    return nullptr;
  auto it = members->find(key);
  return it == members->end() ? nullptr : &it->second;
}

void Value::merge(const Value &patch) {
  if (!patch.is<Object>()) {
    *this = patch;
    return;
  }
  if (!is<Object>())
    data_ = Object();
  Object &members = std::get<Object>(data_);
  for (const auto &[key, change] : patch.as<Object>()) {
    if (change.isNull())
      members.erase(key);
    else
      members[key].merge(change);
  }
}

static void diffAt(const std::string &path, const Value &before,
                   const Value &after, std::vector<std::string> &changes) {
  if (!before.is<Object>() || !after.is<Object>()) {
    if (before != after)
      changes.push_back("~ " + path + ": " + print(before) + " -> " +
                        print(after));
    return;
  }
  for (const auto &[key, old] : before.as<Object>()) {
    if (const Value *current = after.find(key))
      diffAt(path + "." + key, old, *current, changes);
    else
      changes.push_back("- " + path + "." + key);
  }
  for (const auto &[key, added] : after.as<Object>())
    if (!before.find(key))
      changes.push_back("+ " + path + "." + key + ": " + print(added));
}

std::vector<std::string> diff(const Value &before, const Value &after) {
  std::vector<std::string> changes;
  diffAt("$", before, after, changes);
  return changes;
}

} // namespace json
