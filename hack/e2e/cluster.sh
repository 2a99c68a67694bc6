#!/usr/bin/env bash
# A Kubernetes cluster with a control plane node and three workers, in namespaces and cgroups
# of its own. It has no route out, and changes nothing in the host's network, mounts or sysctls.
#
# Usage: cluster.sh up | down [LOG_FOLDER] | exec COMMAND...
. "$(dirname "$0")/lib.sh"

# Prints the PID of the cluster's first process. Comparing the start time detects a reused PID.
init_pid() {
	local pid started
	read -r pid started 2>/dev/null <"$state/init" || return 1
	[[ $(start_time "$pid") == "$started" ]] && echo "$pid"
}

start_time() { awk '$3 != "Z" { print $22 }' "/proc/$1/stat" 2>/dev/null; }

make_cgroups() {
	local name parent child
	for name in "${hierarchies[@]}"; do
		[[ -e /sys/fs/cgroup/$name/cgroup.procs ]] || die "the cluster needs cgroup v1, and /sys/fs/cgroup/$name is not mounted"
		parent=/sys/fs/cgroup/$name$(awk -F: -v name="$name" '$2 ~ "(^|,|=)" name "(,|$)" { print $3 }' /proc/self/cgroup)
		child=${parent%/}/servicehub-e2e-$$
		echo "$child" >>"$state/cgroups"
		make_cgroup "$child"
	done
}

join_cgroups() {
	local cgroup
	while read -r cgroup; do echo $BASHPID >"$cgroup/cgroup.procs"; done <"$state/cgroups"
}

up() {
	! init_pid >/dev/null || die "a cluster is already up; stop it with $0 down"
	down
	mkdir -p "$state/logs"
	chmod 700 "$state"
	trap 'down' EXIT
	make_cgroups
	(
		join_cgroups
		exec setsid env -i HOME="$state" XDG_CACHE_HOME="${cache%/servicehub/e2e}" PATH="$node_path" \
			unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc --propagation private \
			"$here/control-plane.sh" </dev/null >"$state/logs/init.log" 2>&1
	) &
	local outer=$! pid=
	until [[ $pid ]]; do
		sleep 0.1
		[[ -e /proc/$outer ]] || die "the cluster did not start: $(cat "$state/logs/init.log")"
		pid=$(pgrep --parent $outer) || true
	done
	echo "$pid $(start_time "$pid")" >"$state/init"
	until [[ -e $state/ready ]]; do
		init_pid >/dev/null || die "the cluster did not start: $(tail -n 20 "$state/logs/init.log")"
		sleep 0.5
	done
	# A scenario that needs another image loads it itself.
	(enter "$here/load.sh" pause etcd "operator-$cnpg_version" postgresql apiserver runner)
	trap - EXIT
	say "the cluster is up"
}

# Killing the first process of a PID namespace ends all the others. The cluster's
# mounts and network disappear with its last process.
down() {
	local pid cgroup logs=${1:-}
	if pid=$(init_pid); then
		kill -KILL "$pid"
		while init_pid >/dev/null; do sleep 0.1; done
	fi
	if [[ -e $state/cgroups ]]; then
		while read -r cgroup; do retry 30 remove_cgroup "$cgroup"; done <"$state/cgroups"
	fi
	if [[ -d $state/logs ]]; then
		rm -rf "${logs:=$cache/logs/last}"
		mkdir -p "${logs%/*}"
		mv "$state/logs" "$logs"
	fi
	rm -rf --one-file-system "$state"
}

remove_cgroup() { [[ ! -d $1 ]] || find "$1" -depth -type d -delete; }

enter() {
	local pid
	pid=$(init_pid) || die "no cluster is up; start one with $0 up"
	join_cgroups
	exec nsenter --target "$pid" --net --mount --pid --uts --ipc --cgroup --wdns="$PWD" \
		env -i HOME="$state" XDG_CACHE_HOME="${cache%/servicehub/e2e}" PATH="$node_path" KUBECONFIG="$state/kube/super-admin.conf" SERVICEHUB_E2E_STATE="$state" "$@"
}

((EUID == 0)) || die "the cluster needs root"
node_path=$tools/bin:/usr/sbin:/usr/bin:/sbin:/bin
case ${1:-} in
up) up ;;
down) down "${2:-}" ;;
exec) enter "${@:2}" ;;
*) die "usage: $0 up | down [LOG_FOLDER] | exec COMMAND..." ;;
esac
