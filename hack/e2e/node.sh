# What the first process of each node does, in the namespaces that were made for it.
# shellcheck shell=bash
. "$(dirname "${BASH_SOURCE[0]}")/lib.sh"

# Usage: isolate NAME. Sets node and logs to the node's folders.
isolate() {
	node=$state/nodes/$1 logs=$state/logs/$1
	hostname "$1"
	isolate_files
	isolate_kernel
	mount --make-rshared /
}

isolate_files() {
	mkdir -p "$node"/{lib,opt} "$logs/system"
	# A worker starts with the mounts of the control plane node, its pods' volumes among them.
	if [[ $(hostname) != e2e ]]; then umount --lazy /run /var/lib /var/log /opt /sys/fs/cgroup; fi
	mount -t tmpfs none /run
	mount --bind "$node/lib" /var/lib
	mount --bind "$node/opt" /opt
	mount --bind "$logs/system" /var/log
}

isolate_kernel() {
	# Each hierarchy is mounted as the host has it, but from the node's own cgroup down.
	local name controllers
	mount -t sysfs -o ro none /sys
	mount -t tmpfs none /sys/fs/cgroup
	for name in "${hierarchies[@]}"; do
		controllers=$(awk -F: -v name="$name" '$2 ~ "(^|,|=)" name "(,|$)" { print $2 }' /proc/self/cgroup)
		mkdir "/sys/fs/cgroup/$name"
		mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup "/sys/fs/cgroup/$name"
	done
	# Only the network sysctls are private to the node. The kubelet requires three other
	# sysctls to have certain values, so plain files with those values are mounted over them.
	mount --bind /proc/sys /proc/sys
	mount --bind /proc/sys/net /proc/sys/net
	mount -o remount,bind,ro /proc/sys
	for name in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
		echo "${name#*=}" >"/run/${name//[\/=]/-}"
		mount --bind "/run/${name//[\/=]/-}" "/proc/sys/${name%=*}"
	done
}

# Usage: make_pod_network NUMBER. The node's pods are in 10.244.NUMBER.0/24.
make_pod_network() {
	ip link set lo up
	# A bridge without a fixed MAC address changes it as pods come and go.
	ip link add cni0 address "02:00:0a:f4:0$1:01" type bridge
	ip address add "10.244.$1.1/24" dev cni0
	ip link set cni0 up
	ip route add 10.96.0.0/24 dev cni0
	echo 1 >/proc/sys/net/ipv4/ip_forward
	echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
}

start() { "${@:2}" >>"$logs/$1.log" 2>&1 & }

# Usage: start_node NUMBER ADDRESS KUBELET_CONFIG
start_node() {
	mkdir /run/cni
	sed "s/@NUMBER@/$1/" "$state/config/cni.conflist" >/run/cni/e2e.conflist
	kubeadm kubeconfig user --config "$state/config/kubeadm.yaml" --org system:nodes --client-name "system:node:$(hostname)" >"$node/kubelet.conf"
	start containerd containerd --config "$state/config/containerd.toml"
	retry 60 ctr version
	start kubelet kubelet --config="$3" --kubeconfig="$node/kubelet.conf" --node-ip="$2"
	start kube-proxy kube-proxy --config="$state/config/kube-proxy.yaml"
}
