// Two Ethernet ports on one wire. One sends a stream by TCP, and the other sums it.
#include "lwip/apps/mqtt.h"
#include "lwip/dhcp.h"
#include "lwip/dns.h"
#include "lwip/etharp.h"
#include "lwip/ethip6.h"
#include "lwip/init.h"
#include "lwip/tcp.h"
#include "lwip/timeouts.h"
#include "netif/ethernet.h"
#include <stdio.h>
#include <string.h>

static struct netif ports[2];
static struct pbuf *wire[64];
static unsigned sent_frames, taken_frames, now, received, sum, is_connected;

u32_t sys_now(void) { return now; }

static err_t transmit(struct netif *port, struct pbuf *frame) {
  if ((frame = pbuf_clone(PBUF_RAW, PBUF_RAM, frame)))
    wire[sent_frames++ % 64] = frame;
  return ERR_OK;
}

static err_t set_up(struct netif *port) {
  port->output = etharp_output;
  port->output_ip6 = ethip6_output;
  port->linkoutput = transmit;
  port->mtu = 1500;
  port->hwaddr_len = 6;
  port->hwaddr[5] = 1 + (port - ports);
  port->flags = NETIF_FLAG_BROADCAST | NETIF_FLAG_ETHARP | NETIF_FLAG_IGMP | NETIF_FLAG_LINK_UP;
  return ERR_OK;
}

static void run_for(unsigned milliseconds) {
  now += milliseconds;
  sys_check_timeouts();
  while (taken_frames != sent_frames) {
    struct pbuf *frame = wire[taken_frames++ % 64];
    ethernet_input(frame, &ports[pbuf_get_at(frame, 11) == 1]);
  }
}

static err_t on_data(void *unused, struct tcp_pcb *link, struct pbuf *data, err_t error) {
  if (!data)
    return tcp_close(link);
  for (unsigned i = 0; i < data->tot_len; i++)
    sum = sum * 31 + pbuf_get_at(data, i);
  received += data->tot_len;
  tcp_recved(link, data->tot_len);
  pbuf_free(data);
  return ERR_OK;
}

static err_t on_client(void *unused, struct tcp_pcb *link, err_t error) {
  tcp_recv(link, on_data);
  return ERR_OK;
}

static err_t on_connected(void *unused, struct tcp_pcb *link, err_t error) {
  is_connected = 1;
  return ERR_OK;
}

int main(int argc, char **argv) {
  const int is_other = !strcmp(argv[argc - 1], "other");
  ip_addr_t addresses[2], mask, found;
  lwip_init();
  ipaddr_aton("255.255.255.0", &mask);
  for (int i = 0; i < 2; i++) {
    ipaddr_aton(i ? "10.0.0.2" : "10.0.0.1", &addresses[i]);
    netif_add(&ports[i], ip_2_ip4(&addresses[i]), ip_2_ip4(&mask), NULL, NULL, set_up,
              ethernet_input);
    netif_create_ip6_linklocal_address(&ports[i], 1);
    netif_set_up(&ports[i]);
  }
  struct tcp_pcb *server = tcp_new(), *client = tcp_new();
  tcp_bind(server, IP_ANY_TYPE, 1883);
  server = tcp_listen(server);
  tcp_accept(server, on_client);
  tcp_bind_netif(server, &ports[0]);
  tcp_bind_netif(client, &ports[1]);
  tcp_connect(client, &addresses[0], 1883, on_connected);
  for (int i = 0; i < (is_other ? 300 : 150); i++) {
    static char block[400];
    memset(block, i, sizeof block);
    run_for(50);
    if (is_connected && !tcp_write(client, block, is_other ? 1 + i % 90 : 400, 1))
      tcp_output(client);
  }
  tcp_close(client);
  mqtt_client_t *reporter = mqtt_client_new();
  static const struct mqtt_connect_client_info_t identity = {"board"};
  mqtt_client_connect(reporter, &addresses[0], 1883, NULL, NULL, &identity);
  mqtt_publish(reporter, "state", "on", 2, 1, 0, NULL, NULL);
  dns_setserver(0, &addresses[0]);
  dns_gethostbyname("board.test", &found, NULL, NULL);
  dhcp_start(&ports[1]);
  for (int i = 0; i < 40; i++)
    run_for(250);
  printf("%s: %u frames, %u bytes, sum %08x, done\n", ipaddr_ntoa(&addresses[1]), sent_frames,
         received, sum);
  return !received;
}
