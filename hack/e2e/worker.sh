#!/usr/bin/env bash
# A worker, in namespaces of its own inside the cluster's. Run it through "cluster.sh exec".
# A killed worker keeps its images and volumes, and comes back with "up".
#
# Usage: worker.sh up NUMBER | kill NUMBER | exec NUMBER COMMAND...
. "$(dirname "$0")/node.sh"
[[ $(hostname) == e2e ]] || die 'run this through "cluster.sh exec"'
n=$2 name=w$2
pid_file=$state/nodes/$name/pid

up() {
	mkdir -p "$state/nodes/$name" "$state/logs/$name"
	(
		for hierarchy in "${hierarchies[@]}"; do
			make_cgroup "/sys/fs/cgroup/$hierarchy/$name"
			echo $BASHPID >"/sys/fs/cgroup/$hierarchy/$name/cgroup.procs"
		done
		# As a slave, the worker sees the volumes that are mounted on the control plane node later.
		exec setsid unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc --propagation slave \
			"$here/worker.sh" init "$n"
	) </dev/null >>"$state/logs/$name/init.log" 2>&1 &
	local first=(pgrep --parent $! --full "worker.sh init")
	retry 30 "${first[@]}"
	"${first[@]}" >"$pid_file"
	ip link add "$name" type veth peer name eth0 netns "$(<"$pid_file")"
	ip address add "10.245.$n.1/30" dev "$name"
	ip link set "$name" up
	ip route add "10.244.$n.0/24" via "10.245.$n.2"
	retry 60 "$here/worker.sh" exec "$n" test -e /run/started-$name
	retry 120 kubectl get "node/$name"
}

init() {
	(($$ == 1)) || die "only up may run this"
	isolate "$name"
	make_pod_network "$n"
	retry 30 ip address add "10.245.$n.2/30" dev eth0
	ip link set eth0 up
	ip route add 10.244.0.0/15 via "10.245.$n.1"
	start_node "$n" "10.245.$n.2" "$state/config/kubelet.yaml"
	touch "/run/started-$name"
	wait
}

case $1 in
up) up ;;
init) init ;;
# The link goes first, or the peers would be told that the dying processes have closed their connections.
kill) ip link delete "$name" && kill -KILL "$(<"$pid_file")" ;;
exec) exec nsenter --target "$(<"$pid_file")" --net --mount --pid --uts --ipc "${@:3}" ;;
*) die "usage: $0 up NUMBER | kill NUMBER | exec NUMBER COMMAND..." ;;
esac
