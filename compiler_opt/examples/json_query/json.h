// The JSON document model and the operations on it.
#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace json {

class Error : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

class Value;
using Array = std::vector<Value>;
using Object = std::map<std::string, Value, std::less<>>;

class Value {
public:
  Value() = default;
  explicit Value(bool flag) : data_(flag) {}
  Value(double number) : data_(number) {}
  Value(std::string text) : data_(std::move(text)) {}
  Value(Array items) : data_(std::move(items)) {}
  Value(Object members) : data_(std::move(members)) {}

  template <typename T> bool is() const {
    return std::holds_alternative<T>(data_);
  }
  template <typename T> const T &as() const {
    if (!is<T>())
      throw Error(std::string("unexpected ") + typeName());
    return std::get<T>(data_);
  }
  template <typename Visitor> void visit(Visitor &&visitor) const {
    std::visit(visitor, data_);
  }

  bool isNull() const { return is<std::monostate>(); }
  const char *typeName() const;
  const Value *find(std::string_view key) const;
  void merge(const Value &patch);

  bool operator==(const Value &other) const { return data_ == other.data_; }
  bool operator!=(const Value &other) const { return !(*this == other); }

private:
  std::variant<std::monostate, bool, double, std::string, Array, Object> data_;
};

Value parse(std::string_view text);
std::string print(const Value &value, int indent = 0);
Array select(const Value &root, std::string_view path);
std::vector<std::string> diff(const Value &before, const Value &after);

} // namespace json
