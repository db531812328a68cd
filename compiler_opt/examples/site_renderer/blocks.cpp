// Splits Markdown into front matter, headings, lists, code and paragraphs.
#include "site.h"

#include <deque>
#include <unordered_map>

namespace site {
namespace {

class BlockReader {
public:
  explicit BlockReader(std::string_view source) {
    while (!source.empty())
      lines.push_back(consumeUntil(source, "\n"));
  }

  Page read() {
    if (nextStartsWith("---"))
      frontMatter();
    std::string body;
    while (!lines.empty()) {
      if (trim(lines.front()).empty())
        lines.pop_front();
      else
        body += block() + '\n';
    }
    page.fields["body"] = std::move(body);
    return std::move(page);
  }

private:
  bool nextStartsWith(std::string_view marker) {
    return !lines.empty() && consumePrefix(lines.front(), marker);
  }

  std::string_view pop() {
    std::string_view line = lines.front();
    lines.pop_front();
    return line;
  }

  void frontMatter() {
    pop();
    while (!lines.empty() && !nextStartsWith("---")) {
      std::string_view line = pop();
      std::string key(trim(consumeUntil(line, ":")));
      page.fields[key] = trim(line);
    }
  }

  std::string block() {
    if (nextStartsWith("#"))
      return heading();
    if (nextStartsWith("```"))
      return code();
    if (nextStartsWith("- "))
      return list();
    if (nextStartsWith("> "))
      return element("blockquote", paragraph());
    return paragraph();
  }

  std::string heading() {
    int level = 1;
    while (nextStartsWith("#"))
      ++level;
    std::string title(trim(pop()));
    std::string anchor = slugify(title);
    if (int uses = ++anchorUses[anchor]; uses > 1)
      anchor += "-" + std::to_string(uses);
    page.headings.push_back({{"heading", title}, {"anchor", anchor}});
    return element("h" + std::to_string(level), renderSpans(title),
                   " id=\"" + anchor + '"');
  }

  std::string code() {
    std::string language(trim(pop()));
    std::string text;
    while (!lines.empty() && !nextStartsWith("```"))
      text.append(pop()).push_back('\n');
    return element("pre", escapeHtml(text),
                   language.empty() ? ""
                                    : " class=\"" + slugify(language) + '"');
  }

  std::string list() {
    std::string items;
    do {
      items += element("li", renderSpans(pop()));
    } while (nextStartsWith("- "));
    return element("ul", items);
  }

  std::string paragraph() {
    std::string text(pop());
    while (!lines.empty() && !trim(lines.front()).empty())
      text.append(" ").append(trim(pop()));
    return element("p", renderSpans(text));
  }

  std::deque<std::string_view> lines;
  std::unordered_map<std::string, int> anchorUses;
  Page page;
};

} // namespace

Page renderMarkdown(std::string_view source) {
  return BlockReader(source).read();
}

} // namespace site
