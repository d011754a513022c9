#!/bin/bash
# Wires a pod as crd-ipkeeper does: a veth named after the container, on the bridge that holds the
# uplink. The pod's address is in a file named after its workload. DEL does nothing.
set -eu
case $CNI_COMMAND in
ADD) ;;
VERSION) exec echo '{"cniVersion": "0.4.0", "supportedVersions": ["0.4.0"]}' ;;
*) exit ;;
esac
[[ $CNI_ARGS =~ K8S_POD_NAME=([a-z]+) ]]
address=$(cat "/etc/cni/legacy/${BASH_REMATCH[1]}")
link=${CNI_CONTAINERID:0:12}_h
ip link add "$link" up master lan0 type veth peer name eth0 netns "$CNI_NETNS"
nsenter --net="$CNI_NETNS" ip -batch - <<END
address add $address dev eth0
link set eth0 up
route add default via 10.200.0.1
END
cat <<END
{"cniVersion": "0.4.0", "interfaces": [{"name": "eth0", "sandbox": "$CNI_NETNS"}],
 "ips": [{"version": "4", "address": "$address", "interface": 0}]}
END
