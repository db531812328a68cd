// Lists every run of items that occurs more than once.
#pragma once

#include "Share/Text.h"

namespace compiler_opt::share {

class Repeats {
public:
  struct Repeat {
    /// Its places are these elements of `Starts`.
    unsigned Begin, End;
    unsigned Length;
  };

  /// Sorts the places by their first items, then each group by its second, and
  /// so on. The limit on length keeps time and memory linear.
  explicit Repeats(ArrayRef<Item> Items) {
    constexpr unsigned MostItems = 64;
    for (auto [At, Each] : enumerate(Items))
      if (Each.Key)
        Starts.push_back(At);
    std::vector<Repeat> Waiting{{0, unsigned(Starts.size()), 0}};
    std::vector<uint64_t> Sorted;
    while (!Waiting.empty()) {
      const auto [Begin, End, Length] = Waiting.back();
      Waiting.pop_back();
      Sorted.clear();
      for (unsigned At = Begin; At < End; ++At)
        Sorted.push_back(uint64_t(Items[Starts[At] + Length].Key) << 32 |
                         Starts[At]);
      sort(Sorted);
      copy(Sorted, Starts.begin() + Begin);
      for (unsigned From = 0, To = 0; From < Sorted.size(); From = To) {
        while (To < Sorted.size() && Sorted[To] >> 32 == Sorted[From] >> 32)
          ++To;
        if (To - From < 2 || !(Sorted[From] >> 32))
          continue;
        All.push_back({Begin + From, Begin + To, Length + 1});
        if (Length + 1 < MostItems)
          Waiting.push_back(All.back());
      }
    }
  }

  ArrayRef<unsigned> placesOf(const Repeat &Each) const {
    return ArrayRef(Starts).slice(Each.Begin, Each.End - Each.Begin);
  }

  std::vector<Repeat> All;

private:
  std::vector<unsigned> Starts;
};

} // namespace compiler_opt::share
