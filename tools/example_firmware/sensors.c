#include "logger.h"

typedef struct {
  int16_t gain, offset, history[Window];
  int32_t smoothed;
} Channel;

static Channel channels[Channels] = {{256, 0}, {300, -40}, {190, 25}};
static uint32_t noise = 12345, now;

// A triangle wave with noise and spikes stands in for the converter.
static int convert(int channel) {
  noise ^= noise << 13, noise ^= noise >> 17, noise ^= noise << 5;
  int phase = (now / 5 + 40 * channel) % 200;
  int level = 8 * (phase < 100 ? phase : 200 - phase) + noise % 16;
  return noise >> 28 ? level : level + 900;
}

static int median(const int16_t *history) {
  int16_t sorted[Window];
  for (int count = 0; count < Window; ++count) {
    int place = count;
    for (; place && sorted[place - 1] > history[count]; --place)
      sorted[place] = sorted[place - 1];
    sorted[place] = history[count];
  }
  return sorted[Window / 2];
}

static int clamp(int value, int low, int high) {
  return value < low ? low : value > high ? high : value;
}

static int linearize(int raw) {
  static const int16_t curve[] = {-400, -120, 90, 260, 400, 520, 625, 720, 810};
  int step = clamp(raw / 128, 0, 7);
  return curve[step] +
         (curve[step + 1] - curve[step]) * (raw - 128 * step) / 128;
}

void sample(Record *record) {
  for (int turn = 0; turn < Window; ++turn, ++now)
    for (int index = 0; index < Channels; ++index)
      channels[index].history[turn] = convert(index);
  record->time = now;
  for (int index = 0; index < Channels; ++index) {
    Channel *own = &channels[index];
    int value = linearize(median(own->history)) * own->gain / 256 + own->offset;
    own->smoothed += (16 * value - own->smoothed) / 4;
    record->values[index] = clamp(own->smoothed / 16, -999, 999);
  }
}

void calibrate(int channel, int gain, int offset) {
  Channel *own = &channels[clamp(channel, 0, Channels - 1)];
  own->gain = clamp(gain, 64, 1024);
  own->offset = clamp(offset, -200, 200);
}
