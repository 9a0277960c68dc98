export { findSources } from "./check/files.ts";
export { check } from "./check/index.ts";
export { renderCheck } from "./check/render.ts";
export { connectCloud, connectKube } from "./connect.ts";
export { explain } from "./explain/index.ts";
export { readClusterObjects } from "./explain/objects.ts";
export { renderExplanation } from "./explain/render.ts";
export { takeInventory } from "./inventory/index.ts";
export { renderInventory } from "./inventory/render.ts";
