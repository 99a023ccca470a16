"""Identifies the operating-system account at the other end of a loopback TCP connection.

It uses Linux's sock_diag(7), which is one hash lookup. The time to read /proc/net/tcp grows with the number of sockets.
"""

import ipaddress
import os
import socket
import struct
import sys
from pathlib import Path

type SocketAddress = tuple[str, int]

NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST = 4, 20, 1
TCP_ESTABLISHED = 1
INET_DIAG_NOCOOKIE = b"\xff" * 8
NETLINK_HEADER = struct.Struct("=IHH8x")  # nlmsghdr: length, type, flags
DIAG_REQUEST = struct.Struct("=BB2xI48s")  # inet_diag_req_v2: family, protocol, state mask, socket ID
SOCKET_ID = struct.Struct("!HH16s16s4x8s")  # inet_diag_sockid: ports and addresses, source first; cookie
DIAG_RESPONSE = struct.Struct("=xB62xII")  # inet_diag_msg: state, UID, inode
OVERFLOW_UID_PATH = Path("/proc/sys/kernel/overflowuid")


def parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Parse `host`, converting an IPv4-mapped IPv6 address to IPv4. Raise ValueError if it is not an IP address."""
    address = ipaddress.ip_address(host)
    return getattr(address, "ipv4_mapped", None) or address


def get_peer_uid(client: SocketAddress, server: SocketAddress) -> int | None:
    """Return the UID that created the socket connected from `client` to `server`, or None if closed or unknown."""
    if sys.platform != "linux":
        return None
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as netlink:
            netlink.sendto(_build_request(client, server), (0, 0))
            response = netlink.recv(8192, socket.MSG_DONTWAIT)  # The kernel responds before sendto() returns.
        _, message_type, _ = NETLINK_HEADER.unpack_from(response)
        if message_type != SOCK_DIAG_BY_FAMILY:
            return None
        state, uid, inode = DIAG_RESPONSE.unpack_from(response, NETLINK_HEADER.size)
    except OSError, ValueError, struct.error:
        return None
    # A closed socket can be reported with UID 0, and a lookup that finds no connection returns a listener on `client`.
    return int(uid) if state == TCP_ESTABLISHED and inode else None


def is_own_account(client: SocketAddress, server: SocketAddress) -> bool:
    """Return whether `client` is an open socket of the account that runs this process."""
    uid = get_peer_uid(client, server)
    return uid is not None and uid == os.geteuid()


def can_identify_accounts() -> bool:
    """Return whether `is_own_account` is reliable here. Some Linux kernels and sandboxes lack sock_diag."""
    try:
        # In a user namespace, every unmapped account is reported as the overflow UID.
        if sys.platform != "linux" or os.geteuid() == int(OVERFLOW_UID_PATH.read_text()):
            return False
        with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
            return is_own_account(client.getsockname(), server.getsockname())
    except OSError:
        return False


def _build_request(client: SocketAddress, server: SocketAddress) -> bytes:
    source, destination = parse_ip_address(client[0]), parse_ip_address(server[0])
    family = socket.AF_INET if source.version == 4 else socket.AF_INET6
    socket_id = SOCKET_ID.pack(client[1], server[1], source.packed, destination.packed, INET_DIAG_NOCOOKIE)
    request = DIAG_REQUEST.pack(family, socket.IPPROTO_TCP, 1 << TCP_ESTABLISHED, socket_id)
    return NETLINK_HEADER.pack(NETLINK_HEADER.size + len(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST) + request
