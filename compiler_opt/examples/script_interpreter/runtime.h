// Run-time values and lexical scopes.
#pragma once

#include "lexer.h"

#include <functional>
#include <memory>
#include <unordered_map>
#include <variant>

struct Value;
using List = std::vector<Value>;
using Function = std::function<Value(const List &)>;

struct Value {
  std::variant<long, std::string, std::shared_ptr<const List>, Function> data;

  static Value ofList(List items) {
    return {std::make_shared<const List>(std::move(items))};
  }
  bool isString() const { return std::holds_alternative<std::string>(data); }
  long number() const { return get<long>("a number"); }
  const List &list() const {
    return *get<std::shared_ptr<const List>>("a list");
  }
  Value call(const List &args) const {
    return get<Function>("a function")(args);
  }
  std::string show() const;

private:
  template <typename T> const T &get(const char *wanted) const {
    if (const T *held = std::get_if<T>(&data))
      return *held;
    throw ScriptError(show() + " is not " + wanted);
  }
};

class Scope {
public:
  explicit Scope(std::shared_ptr<Scope> parent = nullptr)
      : parent_(std::move(parent)) {}
  void define(const std::string &name, Value value) {
    names_.insert_or_assign(name, std::move(value));
  }
  void clear() { names_.clear(); }
  const Value &lookup(const std::string &name) const;

private:
  std::shared_ptr<Scope> parent_;
  std::unordered_map<std::string, Value> names_;
};

using ScopePtr = std::shared_ptr<Scope>;

void checkArity(const List &args, std::size_t expected);
ScopePtr makeGlobalScope();
