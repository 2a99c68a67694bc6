# Tells kustomize which fields name another object, so that namePrefix and nameSuffix change them too.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configurations:
- name-references.yaml
