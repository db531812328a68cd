// Evaluates slash-separated paths with wildcards, indices and filters.
#include "json.h"

#include <functional>

namespace json {

using Matches = std::vector<const Value *>;
using Step = std::function<void(const Value &, Matches &)>;

static void children(const Value &value, Matches &out) {
  if (value.is<Array>()) {
    for (const Value &item : value.as<Array>())
      out.push_back(&item);
  } else if (value.is<Object>()) {
    for (const auto &member : value.as<Object>())
      out.push_back(&member.second);
  }
}

static void descendants(const Value &value, Matches &out) {
  out.push_back(&value);
  Matches direct;
  children(value, direct);
  for (const Value *child : direct)
    descendants(*child, out);
}

static Step filterStep(std::string_view text) {
  std::size_t split = text.find_first_of("=>");
  if (split == std::string_view::npos)
    throw Error("filter needs an operator: " + std::string(text));
  return [key = std::string(text.substr(0, split)), op = text[split],
          operand = parse(text.substr(split + 1))](const Value &value,
                                                   Matches &out) {
    const Value *field = value.find(key);
    if (!field)
      return;
    if (op == '=' ? *field == operand
                  : field->as<double>() > operand.as<double>())
      out.push_back(&value);
  };
}

static Step compileStep(std::string_view text) {
  if (text.empty())
    throw Error("empty path step");
  if (text == "*")
    return children;
  if (text == "**")
    return descendants;
  if (text.front() == '?')
    return filterStep(text.substr(1));
  if (text.find_first_not_of("0123456789") == std::string_view::npos)
    return [index = std::stoul(std::string(text))](const Value &value,
                                                   Matches &out) {
      if (index < value.as<Array>().size())
        out.push_back(&value.as<Array>()[index]);
    };
  return [text](const Value &value, Matches &out) {
    if (const Value *member = value.find(text))
      out.push_back(member);
  };
}

Array select(const Value &root, std::string_view path) {
  Matches current{&root};
  while (!path.empty()) {
    std::size_t slash = path.find('/');
    Step step = compileStep(path.substr(0, slash));
    path.remove_prefix(slash == path.npos ? path.size() : slash + 1);
    Matches next;
    for (const Value *value : current)
      step(*value, next);
    current.swap(next);
  }
  Array result;
  result.reserve(current.size());
  for (const Value *value : current)
    result.push_back(*value);
  return result;
}

} // namespace json
