// Chainable relational operations and aggregate functions.
#pragma once

#include "Table.h"

#include <functional>
#include <memory>

namespace db {

class Aggregate {
public:
  virtual ~Aggregate() = default;
  virtual void Add(const Cell &cell) = 0;
  virtual Cell Result() const = 0;

  static std::unique_ptr<Aggregate> Create(std::string_view name);
};

class Query {
public:
  explicit Query(const Table &source) : m_table(source) {}

  Query &Where(std::string_view column,
               const std::function<bool(const Cell &)> &test);
  Query &Join(std::string_view column, const Table &other);
  Query &GroupBy(std::string_view key, const std::string &function,
                 const std::string &column);
  Query &Top(std::size_t count, std::string_view column);
  const Table &Result() const { return m_table; }

private:
  Table m_table;
};

inline auto AtLeast(long bound) {
  return [bound](const Cell &cell) {
    return !IsNull(cell) && std::get<long>(cell) >= bound;
  };
}

} // namespace db
