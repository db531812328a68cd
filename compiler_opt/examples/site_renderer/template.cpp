// Compiles and renders templates with fields, filters and loops.
#include "site.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <stdexcept>

namespace site {

struct Template::Node {
  virtual ~Node() = default;
  virtual void write(const Context &context, std::string &out) const = 0;
};

namespace {

using Nodes = std::vector<std::unique_ptr<Template::Node>>;
using Filter = std::function<std::string(std::string)>;

Filter findFilter(std::string_view name) {
  if (name == "escape")
    return escapeHtml;
  if (name == "slug")
    return slugify;
  if (name == "upper")
    return [](std::string text) {
      std::transform(text.begin(), text.end(), text.begin(),
                     [](unsigned char c) { return std::toupper(c); });
      return text;
    };
  if (consumePrefix(name, "or "))
    return [fallback = std::string(name)](std::string text) {
      return text.empty() ? fallback : text;
    };
  throw std::invalid_argument("unknown filter " + std::string(name));
}

struct Text : Template::Node {
  std::string text;
  explicit Text(std::string_view text) : text(text) {}
  void write(const Context &, std::string &out) const override { out += text; }
};

struct Field : Template::Node {
  std::string name;
  std::vector<Filter> filters;

  explicit Field(std::string_view tag) : name(trim(consumeUntil(tag, "|"))) {
    while (!tag.empty())
      filters.push_back(findFilter(trim(consumeUntil(tag, "|"))));
  }
  void write(const Context &context, std::string &out) const override {
    auto found = context.fields.find(name);
    std::string value = found == context.fields.end() ? "" : found->second;
    for (const Filter &filter : filters)
      value = filter(std::move(value));
    out += value;
  }
};

struct Loop : Template::Node {
  std::string list;
  Nodes body;

  Loop(std::string_view list, Nodes body) : list(list), body(std::move(body)) {}
  void write(const Context &context, std::string &out) const override {
    auto found = context.lists.find(list);
    if (found == context.lists.end())
      throw std::invalid_argument("no list named " + list);
    for (const Fields &item : found->second) {
      Context inner{item, context.lists};
      inner.fields.insert(context.fields.begin(), context.fields.end());
      for (const auto &node : body)
        node->write(inner, out);
    }
  }
};

Nodes compile(std::string_view &source, bool insideLoop) {
  Nodes nodes;
  while (!source.empty()) {
    nodes.push_back(std::make_unique<Text>(consumeUntil(source, "{{")));
    std::string_view tag = trim(consumeUntil(source, "}}"));
    if (tag == "end") {
      if (!insideLoop)
        throw std::invalid_argument("end without each");
      return nodes;
    }
    if (consumePrefix(tag, "each "))
      nodes.push_back(std::make_unique<Loop>(tag, compile(source, true)));
    else if (!tag.empty())
      nodes.push_back(std::make_unique<Field>(tag));
  }
  if (insideLoop)
    throw std::invalid_argument("each without end");
  return nodes;
}

} // namespace

Template::Template(std::string_view source) : nodes(compile(source, false)) {}
Template::~Template() = default;

std::string Template::render(const Context &context) const {
  std::string out;
  for (const auto &node : nodes)
    node->write(context, out);
  return out;
}

} // namespace site
