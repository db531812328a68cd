// IPv4 and IPv6 on Ethernet, with no operating system.
#define NO_SYS 1
#define SYS_LIGHTWEIGHT_PROT 0
#define LWIP_NETCONN 0
#define LWIP_SOCKET 0
#define LWIP_IPV6 1
#define LWIP_DHCP 1
#define LWIP_DNS 1
#define LWIP_IGMP 1
#define LWIP_RAW 1
#define MEM_ALIGNMENT __SIZEOF_POINTER__
#define IPV6_FRAG_COPYHEADER 1
#define MEM_SIZE 32000
#define MEMP_NUM_SYS_TIMEOUT 16
