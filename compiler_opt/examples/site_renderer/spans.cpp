// Renders emphasis, code and links inside a line of Markdown.
#include "text.h"

#include <cctype>
#include <optional>

namespace site {

std::string escapeHtml(std::string_view text) {
  std::string escaped;
  escaped.reserve(text.size());
  for (char c : text) {
    switch (c) {
    case '<':
      escaped += "&lt;";
      break;
    case '>':
      escaped += "&gt;";
      break;
    case '&':
      escaped += "&amp;";
      break;
    case '"':
      escaped += "&quot;";
      break;
    default:
      escaped.push_back(c);
    }
  }
  return escaped;
}

std::string slugify(std::string_view text) {
  std::string slug;
  for (unsigned char c : text) {
    if (std::isalnum(c))
      slug.push_back(static_cast<char>(std::tolower(c)));
    else if (!slug.empty() && slug.back() != '-')
      slug.push_back('-');
  }
  if (!slug.empty() && slug.back() == '-')
    slug.pop_back();
  return slug;
}

static std::optional<std::string_view> enclosed(std::string_view &text,
                                                std::string_view open,
                                                std::string_view close) {
  std::string_view rest = text;
  if (!consumePrefix(rest, open) || rest.find(close) == rest.npos)
    return std::nullopt;
  text = rest;
  return consumeUntil(text, close);
}

static std::optional<std::string> link(std::string_view &text) {
  std::string_view rest = text;
  auto label = enclosed(rest, "[", "]");
  auto address = label ? enclosed(rest, "(", ")") : std::nullopt;
  if (!address)
    return std::nullopt;
  text = rest;
  return element("a", renderSpans(*label),
                 " href=\"" + escapeHtml(*address) + '"');
}

std::string renderSpans(std::string_view text) {
  std::string html;
  while (!text.empty()) {
    if (auto code = enclosed(text, "`", "`")) {
      html += element("code", escapeHtml(*code));
    } else if (auto strong = enclosed(text, "**", "**")) {
      html += element("strong", renderSpans(*strong));
    } else if (auto emphasis = enclosed(text, "_", "_")) {
      html += element("em", renderSpans(*emphasis));
    } else if (auto anchor = link(text)) {
      html += *anchor;
    } else {
      if (text.size() > 1)
        consumePrefix(text, "\\");
      html += escapeHtml(text.substr(0, 1));
      text.remove_prefix(1);
    }
  }
  return html;
}

} // namespace site
