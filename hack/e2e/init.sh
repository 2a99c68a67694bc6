#!/usr/bin/env bash
# The node's first process. node.sh starts it in new namespaces.
. "$(dirname "$0")/lib.sh"
(($$ == 1)) || die "only node.sh may run this: it would change the host's mounts and network"
cd "$state"

isolate_files() {
	hostname e2e
	mount -t tmpfs none /run
	mkdir -p var/lib opt logs/system
	mount --bind var/lib /var/lib
	mount --bind logs/system /var/log
	mount --bind opt /opt
	printf '127.0.0.1 localhost\n%s e2e\n' $node_ip >hosts
	: >resolv.conf
	mount --bind hosts /etc/hosts
	mount --bind resolv.conf /etc/resolv.conf
}

isolate_kernel() {
	# Each hierarchy is mounted as the host has it, but from the node's own cgroup down.
	local name controllers
	mount -t sysfs -o ro none /sys
	mount -t tmpfs none /sys/fs/cgroup
	for name in cpu cpuacct cpuset memory devices freezer blkio pids systemd; do
		controllers=$(awk -F: -v name=$name '$2 ~ "(^|,|=)" name "(,|$)" { print $2 }' /proc/self/cgroup)
		mkdir /sys/fs/cgroup/$name
		mount -t cgroup -o "${controllers/#name=/none,name=}" cgroup /sys/fs/cgroup/$name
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
	mount --make-rshared /
}

make_network() {
	ip link set lo up
	# A bridge without a fixed MAC address changes it as pods come and go.
	ip link add cni0 address 02:00:0a:f4:00:01 type bridge
	ip address add $node_ip/24 dev cni0
	ip link set cni0 up
	ip route add 10.96.0.0/24 dev cni0
	echo 1 >/proc/sys/net/ipv4/ip_forward
	echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
}

start() { "${@:2}" >"logs/$1.log" 2>&1 & }

start_control_plane() {
	kubeadm init phase certs all --config config/kubeadm.yaml
	kubeadm init phase kubeconfig all --config config/kubeadm.yaml --kubeconfig-dir "$state/kube"
	start etcd "$etcd" --data-dir /run/etcd
	start kube-apiserver kube-apiserver --etcd-servers=http://127.0.0.1:2379 \
		--advertise-address=$node_ip --service-cluster-ip-range=10.96.0.0/24 --authorization-mode=Node,RBAC \
		--client-ca-file=pki/ca.crt --tls-cert-file=pki/apiserver.crt --tls-private-key-file=pki/apiserver.key \
		--kubelet-preferred-address-types=InternalIP \
		--kubelet-client-certificate=pki/apiserver-kubelet-client.crt --kubelet-client-key=pki/apiserver-kubelet-client.key \
		--service-account-key-file=pki/sa.pub --service-account-signing-key-file=pki/sa.key \
		--service-account-issuer=https://kubernetes.default.svc.cluster.local \
		--requestheader-client-ca-file=pki/front-proxy-ca.crt --requestheader-allowed-names=front-proxy-client \
		--requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group \
		--requestheader-extra-headers-prefix=X-Remote-Extra- \
		--proxy-client-cert-file=pki/front-proxy-client.crt --proxy-client-key-file=pki/front-proxy-client.key
	retry 300 kubectl get --raw /readyz
	# If its last pod stops slowly, a namespace is deleted only at the next sync.
	start kube-controller-manager kube-controller-manager --kubeconfig=kube/controller-manager.conf \
		--leader-elect=false --secure-port=0 --use-service-account-credentials --root-ca-file=pki/ca.crt \
		--service-account-private-key-file=pki/sa.key --flex-volume-plugin-dir=/run/flex --namespace-sync-period=10s
	start kube-scheduler kube-scheduler --kubeconfig=kube/scheduler.conf --leader-elect=false --secure-port=0
}

start_worker() {
	install -D config/cni.conflist cni/e2e.conflist
	start containerd containerd --config config/containerd.toml
	retry 60 ctr version
	start kubelet kubelet --config=config/kubelet.yaml --kubeconfig=kube/kubelet.conf --node-ip=$node_ip
	start kube-proxy kube-proxy --config=config/kube-proxy.yaml
	start coredns coredns -conf config/Corefile
}

# Pods reach the store through the test, which serves these certificates.
start_object_store() {
	local key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30)
	openssl req -x509 "${key[@]}" -subj /CN=e2e-store-ca -keyout pki/store-ca.key -out pki/store-ca.crt
	openssl req -x509 "${key[@]}" -subj /CN=s3 -CA pki/store-ca.crt -CAkey pki/store-ca.key -keyout pki/store.key -out pki/store.crt \
		-addext basicConstraints=CA:FALSE -addext "subjectAltName=DNS:s3.default.svc"
	mkdir store
	start s3 weed server -dir=store -ip=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=256 -volume.max=32 \
		-s3 -s3.ip.bind=127.0.0.1 -s3.port=8333 -s3.port.iceberg=0 -s3.config=config/s3.json
}

# A released volume keeps its data, so each claim of a run needs a new one.
add_volumes() {
	local i
	for i in {1..24}; do
		mkdir -p "volumes/$i"
		echo ---
		sed "s/@NUMBER@/$i/" config/volume.yaml
	done | kubectl apply -f -
}

mkdir config
for file in "$here"/config/*; do
	sed "s|@STATE@|$state|g; s|@KUBERNETES@|$kubernetes_version|" "$file" >"config/${file##*/}"
done
export KUBECONFIG=$state/kube/super-admin.conf
isolate_files
isolate_kernel
make_network
start_control_plane
start_worker
start_object_store
kubectl apply -f config/cluster.yaml
add_volumes
retry 300 kubectl wait --for=condition=Ready node/e2e --timeout=5s
retry 300 kubectl get serviceaccount default
retry 300 curl --silent --show-error --fail --aws-sigv4 aws:amz:us-east-1:s3 --user e2e:e2e-secret \
	--header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' --request PUT http://127.0.0.1:8333/acme-prod-db-backups
touch ready
wait
