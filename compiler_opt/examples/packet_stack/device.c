// The commands that a sensor board answers.
#include "stack.h"

enum { UNLOCK_KEY = 0x7e7d, FIRMWARE_VERSION = 0x0203, REG_OFFSET = 1 };

static void reply_u8(struct frame *reply, uint8_t value) {
  if (reply->length < MAX_PAYLOAD)
    reply->payload[reply->length++] = value;
}

static void reply_u16(struct frame *reply, uint16_t value) {
  reply_u8(reply, (uint8_t)(value >> 8));
  reply_u8(reply, (uint8_t)value);
}

static bool in_range(unsigned first, unsigned count) {
  return first + count <= REGISTER_COUNT;
}

static uint16_t read_sensor(struct device *device) {
  device->sensor = (uint16_t)(device->sensor * 75u + 74u);
  return (uint16_t)((device->sensor >> 6) + device->registers[REG_OFFSET]);
}

static enum status do_identify(struct device *device, const uint8_t *args,
                               struct frame *reply) {
  (void)args;
  reply_u16(reply, FIRMWARE_VERSION);
  reply_u8(reply, REGISTER_COUNT);
  reply_u8(reply, device->unlocked);
  return STATUS_OK;
}

static enum status do_read(struct device *device, const uint8_t *args,
                           struct frame *reply) {
  if (!in_range(args[0], args[1]))
    return STATUS_RANGE;
  for (unsigned i = 0; i < args[1]; i++)
    reply_u16(reply, device->registers[args[0] + i]);
  return STATUS_OK;
}

static enum status do_write(struct device *device, const uint8_t *args,
                            struct frame *reply) {
  if (!device->unlocked)
    return STATUS_LOCKED;
  if (!in_range(args[0], 1))
    return STATUS_RANGE;
  reply_u16(reply, device->registers[args[0]]);
  device->registers[args[0]] = load_be16(args + 1);
  return STATUS_OK;
}

static enum status do_unlock(struct device *device, const uint8_t *args,
                             struct frame *reply) {
  (void)reply;
  device->unlocked = load_be16(args) == UNLOCK_KEY;
  return device->unlocked ? STATUS_OK : STATUS_LOCKED;
}

static enum status do_sample(struct device *device, const uint8_t *args,
                             struct frame *reply) {
  if (args[0] == 0)
    return STATUS_RANGE;
  uint16_t low = UINT16_MAX, high = 0;
  uint32_t sum = 0;
  for (unsigned i = 0; i < args[0]; i++) {
    uint16_t value = read_sensor(device);
    low = value < low ? value : low;
    high = value > high ? value : high;
    sum += value;
  }
  reply_u16(reply, low);
  reply_u16(reply, (uint16_t)(sum / args[0]));
  reply_u16(reply, high);
  return STATUS_OK;
}

static const struct command {
  uint8_t argument_bytes;
  enum status (*run)(struct device *, const uint8_t *, struct frame *);
} commands[] = {
    [OP_IDENTIFY] = {0, do_identify}, [OP_READ] = {2, do_read},
    [OP_WRITE] = {3, do_write},       [OP_UNLOCK] = {2, do_unlock},
    [OP_SAMPLE] = {1, do_sample},
};

static enum status dispatch(struct device *device, const struct frame *request,
                            struct frame *reply) {
  if (request->length == 0 ||
      request->payload[0] >= sizeof commands / sizeof commands[0])
    return STATUS_UNKNOWN;
  const struct command *command = &commands[request->payload[0]];
  if (request->length != command->argument_bytes + 1)
    return STATUS_LENGTH;
  return command->run(device, request->payload + 1, reply);
}

void device_handle(void *context, const struct frame *request,
                   struct frame *reply) {
  reply_u8(reply, STATUS_OK);
  reply->payload[0] = (uint8_t)dispatch(context, request, reply);
}

const char *status_name(enum status status) {
  switch (status) {
  case STATUS_OK:
    return "ok";
  case STATUS_UNKNOWN:
    return "unknown command";
  case STATUS_LENGTH:
    return "bad length";
  case STATUS_RANGE:
    return "out of range";
  case STATUS_LOCKED:
    return "locked";
  }
  return "?";
}
