// Name lookup, value formatting and the built-in functions.
#include "runtime.h"

#include <algorithm>
#include <iterator>

std::string Value::show() const {
  if (isString())
    return std::get<std::string>(data);
  if (std::holds_alternative<long>(data))
    return std::to_string(number());
  if (std::holds_alternative<Function>(data))
    return "<function>";
  std::string text;
  for (const Value &item : list())
    text += (text.empty() ? "" : ", ") + item.show();
  return "[" + text + "]";
}

const Value &Scope::lookup(const std::string &name) const {
  for (const Scope *scope = this; scope; scope = scope->parent_.get())
    if (auto it = scope->names_.find(name); it != scope->names_.end())
      return it->second;
  throw ScriptError("undefined name " + name);
}

void checkArity(const List &args, std::size_t expected) {
  if (args.size() != expected)
    throw ScriptError("expected " + std::to_string(expected) +
                      " arguments, got " + std::to_string(args.size()));
}

template <typename Body>
static void addBuiltin(Scope &scope, const char *name, std::size_t arity,
                       Body body) {
  scope.define(name, {Function([arity, body](const List &args) {
                 checkArity(args, arity);
                 return body(args);
               })});
}

ScopePtr makeGlobalScope() {
  auto globals = std::make_shared<Scope>();
  globals->define("list", {Function(Value::ofList)});
  addBuiltin(*globals, "len", 1, [](const List &args) {
    return Value{static_cast<long>(args[0].list().size())};
  });
  addBuiltin(*globals, "range", 2, [](const List &args) {
    List numbers;
    for (long n = args[0].number(); n < args[1].number(); ++n)
      numbers.push_back({n});
    return Value::ofList(std::move(numbers));
  });
  addBuiltin(*globals, "map", 2, [](const List &args) {
    List mapped;
    for (const Value &item : args[0].list())
      mapped.push_back(args[1].call({item}));
    return Value::ofList(std::move(mapped));
  });
  addBuiltin(*globals, "filter", 2, [](const List &args) {
    const List &items = args[0].list();
    List kept;
    std::copy_if(
        items.begin(), items.end(), std::back_inserter(kept),
        [&](const Value &item) { return args[1].call({item}).number(); });
    return Value::ofList(std::move(kept));
  });
  addBuiltin(*globals, "fold", 3, [](const List &args) {
    Value result = args[1];
    for (const Value &item : args[0].list())
      result = args[2].call({result, item});
    return result;
  });
  return globals;
}
