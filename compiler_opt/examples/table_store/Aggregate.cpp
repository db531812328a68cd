// The aggregate functions available to grouped queries.
#include "Query.h"

#include <algorithm>
#include <set>

namespace db {
namespace {

class Sum : public Aggregate {
public:
  void Add(const Cell &cell) override { m_total += std::get<long>(cell); }
  Cell Result() const override { return m_total; }

private:
  long m_total = 0;
};

class Distinct : public Aggregate {
public:
  void Add(const Cell &cell) override { m_seen.insert(cell); }
  Cell Result() const override { return static_cast<long>(m_seen.size()); }

private:
  std::set<Cell> m_seen;
};

class Median : public Aggregate {
public:
  void Add(const Cell &cell) override {
    m_values.push_back(std::get<long>(cell));
  }
  Cell Result() const override {
    if (m_values.empty())
      return {};
    std::vector<long> values = m_values;
    auto middle = values.begin() + values.size() / 2;
    std::nth_element(values.begin(), middle, values.end());
    return *middle;
  }

private:
  std::vector<long> m_values;
};

template <typename Better> class Extreme : public Aggregate {
public:
  void Add(const Cell &cell) override {
    const long value = std::get<long>(cell);
    if (!m_best || Better()(value, *m_best))
      m_best = value;
  }
  Cell Result() const override { return m_best ? Cell(*m_best) : Cell(); }

private:
  std::optional<long> m_best;
};

} // namespace

std::unique_ptr<Aggregate> Aggregate::Create(std::string_view name) {
  if (name == "sum")
    return std::make_unique<Sum>();
  if (name == "distinct")
    return std::make_unique<Distinct>();
  if (name == "median")
    return std::make_unique<Median>();
  if (name == "min")
    return std::make_unique<Extreme<std::less<long>>>();
  if (name == "max")
    return std::make_unique<Extreme<std::greater<long>>>();
  throw std::invalid_argument("unknown aggregate " + std::string(name));
}

} // namespace db
