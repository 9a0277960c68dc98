/** The routes that every kind of resource has. */
import { Type } from "typebox";
import { type ActionPlan, requireUnlocked, startAction } from "../actions.ts";
import { bodyParser, Flag, LabelMap, Name } from "../body.ts";
import type { Collection } from "../collection.ts";
import { ApiError, invalid } from "../errors.ts";
import { checkLabels } from "../labels.ts";
import { filter, type Filters, page, sort } from "../paging.ts";
import type { Call, ProjectState, Reply, Routes } from "../state.ts";
import type { Labels, Resource } from "../wire.ts";

export interface Kind<T extends Resource> {
  /** The first segment of the path, and the key of a list. */
  plural: string;
  of: (project: ProjectState) => Collection<T>;
  view?: (item: T, project: ProjectState) => object;
  filters?: Filters<T>;
  sortFields?: (keyof T & string)[];
  /** Checks the fields of a PUT beyond name and labels, and applies them. */
  update?: (item: T, call: Call) => void;
}

export function listReply<T>(call: Call, key: string, all: T[], view: (item: T) => unknown = (item) => item): Reply {
  const { items, meta } = page(all, call.query, call.world.switches);
  return { status: 200, body: { [key]: items.map(view), meta } };
}

export function selectByLabels<T extends { labels: Labels }>({ world, query }: Call, items: T[]): T[] {
  const text = query.get("label_selector");
  if (!text) return items;
  const matches = world.selector(text);
  return items.filter(({ labels }) => matches(labels));
}

function itemReply<T extends Resource>(kind: Kind<T>, { project }: Call, item: T): Record<string, unknown> {
  return { [kind.of(project).kind]: kind.view?.(item, project) ?? item };
}

/** Answers the request that created `item`. */
export function created<T extends Resource>(kind: Kind<T>, call: Call, item: T, rest: object = {}): Reply {
  const { world, project } = call;
  call.written.add(item.id);
  if (world.timing.listingMs > 0) {
    project.unlisted.add(item.id);
    world.scheduler.after(world.timing.listingMs, () => project.unlisted.delete(item.id));
  }
  return { status: 201, body: { ...itemReply(kind, call, item), ...rest } };
}

function list<T extends Resource>(kind: Kind<T>, call: Call): Reply {
  const { world, project, query } = call;
  const collection = kind.of(project);
  const name = query.get("name");
  const candidates = name ? [collection.named(name)].filter((item) => item !== undefined) : collection.values();
  const listed = filter(candidates, query, kind.filters ?? {}).filter(({ id }) => !project.unlisted.has(id));
  const fields = kind.sortFields ?? ["id", "name", "created"];
  const sorted = sort(selectByLabels(call, listed), query, fields, world.switches.unsortedListsDescend);
  return listReply(call, kind.plural, sorted, (item) => kind.view?.(item, project) ?? item);
}

const parseUpdate = bodyParser({ name: Type.Optional(Name), labels: LabelMap });

function update<T extends Resource>(kind: Kind<T>, call: Call): Reply {
  const collection = kind.of(call.project);
  const item = collection.require(call.id);
  const { name = item.name, labels } = parseUpdate(call.body);
  checkLabels(labels);
  collection.requireFreeName(name, item);
  kind.update?.(item, call);
  collection.rename(item, name);
  item.labels = labels ?? item.labels;
  return { status: 200, body: itemReply(kind, call, item) };
}

export function resourceRoutes<T extends Resource>(kind: Kind<T>): Routes {
  return {
    [`GET /${kind.plural}`]: (call) => list(kind, call),
    [`GET /${kind.plural}/{id}`]: (call) => ({
      status: 200,
      body: itemReply(kind, call, kind.of(call.project).require(call.id)),
    }),
    [`PUT /${kind.plural}/{id}`]: (call) => update(kind, call),
  };
}

/** The resource in the path, provided that no action runs on it. */
export function idle<T extends Resource>(kind: Kind<T>, call: Call): T {
  const collection = kind.of(call.project);
  const item = collection.require(call.id);
  requireUnlocked(call, collection.kind, item.id);
  return item;
}

export function requireUnprotected(item: object & { protection?: { delete: boolean } }): void {
  if (item.protection?.delete) throw new ApiError("protected", "the resource is protected against deletion");
}

/** A delete that answers 204. `prepare` refuses it or lets go of what the resource holds. */
export function deleteRoute<T extends Resource>(kind: Kind<T>, prepare?: (item: T, call: Call) => void): Routes {
  return {
    [`DELETE /${kind.plural}/{id}`]: (call) => {
      const item = idle(kind, call);
      requireUnprotected(item);
      prepare?.(item, call);
      kind.of(call.project).remove(item);
      return { status: 204 };
    },
  };
}

/** Checks a request and returns the change that it asks for. */
export type Change<T> = (item: T, call: Call) => () => void;

/** A route that starts an action. What `begin` returns runs when the action ends, if the resource is still there. */
export function actionRoute<T extends Resource>(
  kind: Kind<T>,
  path: string,
  begin: (item: T, call: Call) => Partial<ActionPlan>,
): Routes {
  return {
    [`POST /${kind.plural}/{id}/actions/${path}`]: (call) => {
      const collection = kind.of(call.project);
      const plan = begin(idle(kind, call), call);
      const action = startAction(call, {
        command: path,
        resources: [{ id: call.id, type: collection.kind }],
        ...plan,
        effect: () => {
          collection.require(call.id);
          plan.effect?.();
        },
      });
      return { status: 201, body: { action } };
    },
  };
}

/** Actions whose request is checked on arrival, and again when they end and take effect. */
export function changeRoutes<T extends Resource>(kind: Kind<T>, changes: Record<string, Change<T>>): Routes {
  const routes = Object.entries(changes).map(([path, change]) =>
    actionRoute(kind, path, (item, call) => {
      change(item, call);
      return { effect: () => change(item, call)() };
    }),
  );
  return Object.fromEntries(routes.flatMap((each) => Object.entries(each)));
}

const parseProtection = bodyParser({ delete: Flag });

export function changeProtection(item: { protection: { delete: boolean } }, call: Call): () => void {
  const wanted = parseProtection(call.body).delete ?? item.protection.delete;
  return () => (item.protection.delete = wanted);
}

/** Resolves an ID in a request body. */
export function referenced<T extends Resource>(collection: Collection<T>, field: string, id: number): T {
  const item = collection.get(id);
  if (!item) throw invalid(field, `${collection.kind} ${id} not found`);
  return item;
}

export function isHostName(name: string): boolean {
  return name.split(".").every((label) => /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/i.test(label));
}

const parsePointerBody = bodyParser({ ip: Type.String(), dns_ptr: Type.Union([Type.String(), Type.Null()]) });

export function parsePointer(body: unknown): { ip: string; dns_ptr: string | null } {
  const pointer = parsePointerBody(body);
  if (pointer.dns_ptr !== null && !isHostName(pointer.dns_ptr)) throw invalid("dns_ptr", "is not a host name");
  return pointer;
}
