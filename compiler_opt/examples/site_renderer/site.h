// Markdown pages and the templates that wrap them.
#pragma once

#include "text.h"

#include <map>
#include <memory>
#include <vector>

namespace site {

using Fields = std::map<std::string, std::string>;

struct Page {
  Fields fields;
  std::vector<Fields> headings;
};

Page renderMarkdown(std::string_view source);

struct Context {
  Fields fields;
  std::map<std::string, std::vector<Fields>> lists;
};

class Template {
public:
  struct Node;

  explicit Template(std::string_view source);
  ~Template();
  std::string render(const Context &context) const;

private:
  std::vector<std::unique_ptr<Node>> nodes;
};

} // namespace site
