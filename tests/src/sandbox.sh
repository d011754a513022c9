#!/usr/bin/env bash
# PID 1 of a sandbox. It builds the network, says so, and ends when its standard input closes.
set -euo pipefail
dir=$1

read -r pid _ </proc/self/stat # /proc is still the caller's, so this is the outer PID
echo "$pid" >"$dir/pid"
echo node1 >/proc/sys/kernel/hostname
mount -n -t tmpfs -o mode=755 tmpfs /run
mount -t proc proc /proc
umount --lazy /sys
mount -t sysfs sysfs /sys
mkdir "$dir/disk"
mount --bind "$dir/disk" /var/lib

ip -batch - <<END
netns add router
netns add neighbour
netns add outside
END
ip netns exec router sysctl -qew net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 \
    net.ipv6.conf.default.accept_dad=0 net.bridge.bridge-nf-call-ip{,6}tables=0
ip -n router -batch - <<END
link set lo up
link add br0 address 02:00:00:00:00:01 up type bridge mcast_snooping 0
link add node1 up master br0 type veth peer eth0 address 02:00:00:00:00:0b netns 1
link add neighbour up master br0 type veth peer eth0 address 02:00:00:00:00:03 netns neighbour
link add outside up type veth peer eth0 netns outside
address add 10.200.0.1/16 dev br0
address add fd00:200::1/64 dev br0 nodad
address add 10.201.0.1/16 dev outside
address add fd00:201::1/64 dev outside nodad
END

# configure NETWORK HOST
configure() {
    cat <<END
link set lo up
link set eth0 up
address add 10.$1.0.$2/16 dev eth0
address add fd00:$1::$2/64 dev eth0 nodad
route add default via 10.$1.0.1
route add default via fd00:$1::1
END
}
# Until its link-local address has passed detection, a node cannot solicit for a packet that it forwards.
sysctl -qw net.ipv6.conf.eth0.accept_dad=0
configure 200 11 | ip -batch -
configure 200 3 | ip -n neighbour -batch -
configure 201 2 | ip -n outside -batch -

echo ready
read -r _ || :
