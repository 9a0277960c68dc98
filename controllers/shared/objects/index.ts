export * from "./kinds.ts";
export * from "./metadata.ts";
