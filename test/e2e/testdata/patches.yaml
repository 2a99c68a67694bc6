# More to choose from than the shipped catalog offers. No default changes.
- target: {kind: ProviderProfile}
  patch: |
    - {op: add, path: /spec/storageClasses/-, value: {name: network, expansion: true, outlivesWorker: true, performanceClass: Standard, planeStorageBudget: 256Gi}}
    - {op: add, path: /spec/storageClasses/-, value: {name: fixed, expansion: true, performanceClass: Standard, planeStorageBudget: 256Gi}}
- target: {kind: ManagedServicePlan}
  patch: |
    - {op: add, path: /spec/capacity/allowedStorageClasses, value: [network, fixed]}
    - {op: add, path: /spec/allowedImages/-, value: "${EARLIER_IMAGE}"}
    - {op: add, path: /spec/allowedImages/-, value: "${LATER_IMAGE}"}
    - {op: add, path: /spec/allowedImages/-, value: "${MISSING_IMAGE}"}
    - {op: replace, path: /spec/capacity/computeBounds/minMemory, value: 40Mi}
