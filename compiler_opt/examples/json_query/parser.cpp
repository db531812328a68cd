// A recursive-descent JSON parser that reports the offset of an error.
#include "json.h"

#include <cctype>
#include <cstdlib>

namespace json {
namespace {

class Parser {
public:
  explicit Parser(std::string_view text) : text_(text) {}

  Value document() {
    Value root = value();
    skipSpace();
    if (!atEnd())
      fail("trailing characters");
    return root;
  }

private:
  bool atEnd() const { return pos_ >= text_.size(); }
  [[noreturn]] void fail(const std::string &what) const {
    throw Error(what + " at offset " + std::to_string(pos_));
  }
  char next() {
    if (atEnd())
      fail("unexpected end of input");
    return text_[pos_++];
  }
  void skipSpace() {
    while (!atEnd() && std::isspace(static_cast<unsigned char>(text_[pos_])))
      ++pos_;
  }
  bool accept(std::string_view word) {
    skipSpace();
    if (text_.substr(pos_, word.size()) != word)
      return false;
    pos_ += word.size();
    return true;
  }
  void expect(std::string_view word) {
    if (!accept(word))
      fail("expected '" + std::string(word) + "'");
  }

  Value value() {
    if (accept("{"))
      return object();
    if (accept("["))
      return array();
    if (accept("\""))
      return stringBody();
    if (accept("true"))
      return Value(true);
    if (accept("false"))
      return Value(false);
    if (accept("null"))
      return {};
    return number();
  }

  double number() {
    std::size_t stop = text_.find_first_not_of("+-.0123456789eE", pos_);
    std::string digits(text_.substr(pos_, stop - pos_));
    char *end = nullptr;
    double result = std::strtod(digits.c_str(), &end);
    if (digits.empty() || *end != '\0')
      fail("expected a value");
    pos_ += digits.size();
    return result;
  }

  std::string stringBody() {
    std::string result;
    for (char c = next(); c != '"'; c = next()) {
      if (c == '\\') {
        c = next();
        if (c == 'n')
          c = '\n';
        else if (c == 't')
          c = '\t';
        else if (c != '"' && c != '\\' && c != '/')
          fail("unsupported escape");
      }
      result += c;
    }
    return result;
  }

  Array array() {
    Array items;
    if (accept("]"))
      return items;
    do {
      items.push_back(value());
    } while (accept(","));
    expect("]");
    return items;
  }

  Object object() {
    Object members;
    if (accept("}"))
      return members;
    do {
      expect("\"");
      std::string key = stringBody();
      expect(":");
      if (!members.emplace(key, value()).second)
        fail("duplicate key " + key);
    } while (accept(","));
    expect("}");
    return members;
  }

  std::string_view text_;
  std::size_t pos_ = 0;
};

} // namespace

Value parse(std::string_view text) { return Parser(text).document(); }

} // namespace json
