#!/usr/bin/env bash
# Loads archives of images.sh into the nodes that may run them. Run it through "cluster.sh exec".
#
# Usage: load.sh ARCHIVE...
. "$(dirname "$0")/lib.sh"
[[ $(hostname) == e2e ]] || die 'run this through "cluster.sh exec"'

for archive; do
	import=(ctr --namespace k8s.io images import "$images/$archive.tar")
	"${import[@]}" >/dev/null
	[[ $archive =~ etcd|apiserver|runner|console ]] && continue
	for n in "${workers[@]}"; do "$here/worker.sh" exec "$n" "${import[@]}" >/dev/null; done
done
