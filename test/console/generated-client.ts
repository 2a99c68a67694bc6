// This must compile against the types that openapi-typescript generates from artifacts/openapi/openapi.json.
import type { components } from "./node_modules/.cache/api.js";

type Service = components["schemas"]["com.kube-dc.services.v1alpha1.ManagedServiceSpec"];
type Operation = components["schemas"]["com.kube-dc.services.v1alpha1.ServiceOperationSpec"];

const required = { classRef: { name: "postgresql" }, planRef: { name: "small" } };

export const services: Service[] = [
  required,
  { ...required, parameters: { database: "shop", extensions: ["vector"], postgresql: { parameters: { work_mem: "8MB", max_connections: 200, jit: false } } } },
  { ...required, parameters: { ofAnotherClass: { any: ["thing"] } } },
  // @ts-expect-error: the shipped class's parameters have types.
  { ...required, parameters: { backup: { retentionDays: "many" } } },
];

export const restore: Operation = {
  serviceRef: { name: "shop-db" },
  type: "RestoreToNew",
  restore: { target: { name: "copy", parameters: { backup: { enabled: false } } } },
};
