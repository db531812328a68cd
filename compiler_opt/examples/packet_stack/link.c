// Stop-and-wait requests with back-off and duplicate suppression.
#include "stack.h"

#include <string.h>

enum { BASE_TIMEOUT = 8, MAX_ATTEMPTS = 5 };

void link_init(struct link *link, request_handler handler, void *context) {
  *link =
      (struct link){.state = LINK_IDLE, .handler = handler, .context = context};
  ring_init(&link->rx);
  ring_init(&link->tx);
}

static void transmit(struct link *link) {
  frame_send(&link->tx, &link->request);
  link->timer = (unsigned)BASE_TIMEOUT << link->attempts++;
  link->state = LINK_WAITING;
}

bool link_request(struct link *link, const uint8_t *payload, size_t length) {
  if (link->state == LINK_WAITING || length > MAX_PAYLOAD)
    return false;
  link->request.type = FRAME_REQUEST;
  link->request.sequence++;
  link->request.length = (uint8_t)length;
  memcpy(link->request.payload, payload, length);
  link->attempts = 0;
  transmit(link);
  return true;
}

static bool already_answered(const struct link *link,
                             const struct frame *frame) {
  return link->has_reply && link->reply.sequence == frame->sequence;
}

static void on_request(struct link *link, const struct frame *frame) {
  if (!link->handler)
    return;
  if (already_answered(link, frame)) {
    link->duplicates++;
  } else {
    link->reply =
        (struct frame){.type = FRAME_REPLY, .sequence = frame->sequence};
    link->handler(link->context, frame, &link->reply);
    link->has_reply = true;
  }
  frame_send(&link->tx, &link->reply);
}

static void on_reply(struct link *link, const struct frame *frame) {
  if (link->state != LINK_WAITING ||
      frame->sequence != link->request.sequence) {
    link->duplicates++;
    return;
  }
  link->reply = *frame;
  link->state = LINK_DONE;
}

static void on_timeout(struct link *link) {
  if (link->attempts == MAX_ATTEMPTS) {
    link->state = LINK_FAILED;
    return;
  }
  link->retries++;
  transmit(link);
}

void link_tick(struct link *link) {
  struct frame frame = {0};
  while (frame_receive(&link->decoder, &link->rx, &frame)) {
    if (frame.type == FRAME_REQUEST)
      on_request(link, &frame);
    else if (frame.type == FRAME_REPLY)
      on_reply(link, &frame);
  }
  if (link->state == LINK_WAITING && --link->timer == 0)
    on_timeout(link);
}
