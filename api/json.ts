/** Reading and editing JSON of unknown shape: what the API server sends may be partial. */
import { isRecord } from "../lib/json.ts";

export type JsonObject = Record<string, unknown>;
export type Path = readonly string[];

export function valueAt(root: unknown, path: Path): unknown {
  let value = root;
  for (const key of path) value = isRecord(value) && Object.hasOwn(value, key) ? value[key] : undefined;
  return value;
}

/** The object at the path, or an empty one that is not part of the root. */
export function objectAt(root: unknown, path: Path): JsonObject {
  const value = valueAt(root, path);
  return isRecord(value) ? value : {};
}

export function listAt(root: unknown, path: Path): unknown[] {
  const value = valueAt(root, path);
  return Array.isArray(value) ? value : [];
}

/** Creates missing parents. Does nothing for undefined. */
export function setAt(root: JsonObject, [key, ...rest]: Path, value: unknown): void {
  if (key === undefined || value === undefined) return;
  if (rest.length === 0) {
    root[key] = value;
    return;
  }
  const child = objectAt(root, [key]);
  root[key] = child;
  setAt(child, rest, value);
}

/** Removes and returns a value, and removes the parents that this leaves empty. */
export function takeAt(root: JsonObject, [key, ...rest]: Path): unknown {
  if (key === undefined) return undefined;
  const child = root[key];
  if (rest.length === 0) {
    delete root[key];
    return child;
  }
  if (!isRecord(child)) return undefined;
  const value = takeAt(child, rest);
  if (value !== undefined && Object.keys(child).length === 0) delete root[key];
  return value;
}

export function hasAnnotation(object: unknown, name: string): boolean {
  return valueAt(object, ["metadata", "annotations", name]) !== undefined;
}
