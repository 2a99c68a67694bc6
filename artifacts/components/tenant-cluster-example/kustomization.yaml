# Copy this folder to tenant-cluster-<provider> and edit provider.yaml. Change
# anything else, such as a plan's sizes, with patches here.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- provider.yaml
components:
- ../tenant-cluster
