#pragma once
#include <vector>

struct Item {
  int id, count;
};

class Stock {
public:
  void add(int id, int count);
  bool take(int id, int count);
  std::vector<int> below(int limit) const;
  const std::vector<Item> &items() const { return items_; }

private:
  Item *find(int id);
  std::vector<Item> items_;
};

extern "C" unsigned checksum(const int *values, unsigned long count);
