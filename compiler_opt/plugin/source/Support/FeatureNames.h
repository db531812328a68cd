// From one list of features, declares `Names`, and an index for each, which is
// its name with an underscore after it.
#pragma once

#define FEATURE_NAME(Name) #Name,
#define FEATURE_INDEX(Name) Name##_,
#define DECLARE_FEATURES(LIST)                                                 \
  static constexpr const char *Names[] = {LIST(FEATURE_NAME)};                 \
  enum Index { LIST(FEATURE_INDEX) }
