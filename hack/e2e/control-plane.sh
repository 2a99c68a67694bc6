#!/usr/bin/env bash
# The first process of the cluster, and its control plane node. cluster.sh starts it in new namespaces.
. "$(dirname "$0")/node.sh"
(($$ == 1)) || die "only cluster.sh may run this: it would change the host's mounts and network"
cd "$state"

make_network() {
	make_pod_network 0
	# Without this route the node would answer "unreachable" for a dead worker, which should be silent.
	ip route add blackhole 10.244.0.0/15
}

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
	start kube-scheduler kube-scheduler --config=config/scheduler.yaml --secure-port=0
}

# Pods reach the store through the test, which serves it over HTTPS.
start_object_store() {
	mkdir store
	MINIO_ROOT_USER=e2e MINIO_ROOT_PASSWORD=e2e-secret MINIO_BROWSER=off MINIO_UPDATE=off start s3 minio server --address 127.0.0.1:8333 store
}

mkdir config volumes
for file in "$here"/config/*; do
	sed "s|@STATE@|$state|g; s|@KUBERNETES@|$kubernetes_version|" "$file" >"config/${file##*/}"
done
printf '127.0.0.1 localhost\n%s e2e\n' $node_ip >hosts
: >resolv.conf
mount --bind hosts /etc/hosts
mount --bind resolv.conf /etc/resolv.conf
export KUBECONFIG=$state/kube/super-admin.conf
isolate e2e
make_network
start_control_plane
# The hub exits if it starts before its etcd, so containers restart sooner here than on a worker.
cat config/kubelet.yaml - >"$node/kubelet.yaml" <<END
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 5s}
END
start_node 0 $node_ip "$node/kubelet.yaml"
start coredns coredns -conf config/Corefile
start_object_store
kubectl apply -f config/cluster.yaml
retry 300 kubectl label node/e2e node-role.kubernetes.io/control-plane=
for n in "${workers[@]}"; do "$here/worker.sh" up "$n"; done
retry 300 kubectl wait --for=condition=Ready nodes --all --timeout=5s
retry 300 kubectl get serviceaccount default
retry 300 curl --silent --show-error --fail --aws-sigv4 aws:amz:us-east-1:s3 --user e2e:e2e-secret \
	--header 'x-amz-content-sha256: UNSIGNED-PAYLOAD' --request PUT http://127.0.0.1:8333/acme-prod-db-backups
touch ready
wait
