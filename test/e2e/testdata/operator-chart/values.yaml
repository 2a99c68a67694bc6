image: {tag: ""}
commonAnnotations: {}
podAnnotations: {}
config:
  clusterWide: true
  data: {}
