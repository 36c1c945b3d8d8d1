/* Preloaded into the trial cluster. MapReduce's master and shuffle listen on every address, and no setting stops them. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <sys/syscall.h>
#include <unistd.h>

int bind(int socket, __CONST_SOCKADDR_ARG given, socklen_t length) {
  struct sockaddr_in four;
  struct sockaddr_in6 six;
  const void *address = given.__sockaddr__;
  if (given.__sockaddr__->sa_family == AF_INET && given.__sockaddr_in__->sin_addr.s_addr == INADDR_ANY) {
    four = *given.__sockaddr_in__;
    four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    address = &four;
  } else if (given.__sockaddr__->sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&given.__sockaddr_in6__->sin6_addr)) {
    six = *given.__sockaddr_in6__;
    inet_pton(AF_INET6, "::ffff:127.0.0.1", &six.sin6_addr);
    address = &six;
  }
  return syscall(SYS_bind, socket, address, length);
}
