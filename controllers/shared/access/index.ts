export * from "./access.ts";
export * from "./workload.ts";
