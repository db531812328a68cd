#include "stock.h"
#include <cstdio>

template <typename T> struct Box {
  T value;
};

template <typename T> bool operator<(const Box<T> &a, const Box<T> &b) {
  return a.value % 7 * 3 + a.value / 5 < b.value % 7 * 3 + b.value / 5;
}

int main() {
  Stock stock;
  std::vector<std::vector<int>> history;
  for (int day = 0; day < 50; ++day) {
    stock.add(day * 7 % 11, day);
    if (Box<int>{day} < Box<int>{day * 3 % 17})
      stock.take(day % 11, 4);
    history.push_back(stock.below(60));
  }
  std::vector<unsigned> sums;
  for (const std::vector<int> &ids : history)
    sums.insert(sums.begin(), checksum(ids.data(), ids.size()));
  std::printf("%zu %u %u\n", stock.items().size(), sums.at(10), sums.at(30));
}
