/** What a row of the table of edits says, and how one is played. */
import { expect } from "vitest";
import type { Family } from "../../../api/families.ts";
import type { Condition } from "../../../runtime/index.ts";
import { eventually } from "../eventually.ts";

/** The part of a `Handle` that an edit needs. */
export interface Editable {
  get(): Promise<{ spec: object }>;
  patch(patch: object): Promise<unknown>;
  condition(type?: string): Promise<Condition | undefined>;
}

/** A bad value is refused, with a message that matches; or a condition names it; or it simply has no effect. */
export type BadEdit =
  | { spec: object; refused: RegExp }
  | { spec: object; named: [condition: string, reason: string, message: RegExp] }
  | { spec: object; harmless: true };

export interface Row<World> {
  /** The fields that the row answers for, by their paths in the spec. */
  fields: string[];
  /** A merge patch of the spec, and what must then come true. */
  good: { spec: object; check(world: World): unknown };
  bad: BadEdit[];
}

export interface Table<World> {
  family: Family;
  rows: Record<string, Row<World>>;
}

export interface Stage<World> {
  world: World;
  /** The object that is edited, and the one whose conditions name a mistake. */
  edited: Editable;
  reporter: Editable;
  /** All that works, as a user would see it. A bad edit must not change it. */
  working(): unknown;
  idle(): Promise<void>;
}

export function under(prefix: string, ...names: string[]): string[] {
  return names.map((name) => `${prefix}.${name}`);
}

/** The merge patch that leads from `now` back to `before`. */
function undoing(before: unknown, now: unknown): unknown {
  const areObjects = [before, now].every((each) => typeof each === "object" && !Array.isArray(each));
  if (!areObjects) return before ?? null;
  const [was, is] = [before as Record<string, unknown>, now as Record<string, unknown>];
  return Object.fromEntries(Object.keys({ ...was, ...is }).map((key) => [key, undoing(was[key], is[key])]));
}

/** Makes the good edit, and on top of it each bad one, which it then undoes. */
export async function playRow<World>(stage: Stage<World>, name: string, { good, bad }: Row<World>): Promise<void> {
  const { edited, reporter, world } = stage;
  const isHealed = async (): Promise<void> => {
    expect(await reporter.condition("Stalled"), `${name}: nothing needs a person`).toBeUndefined();
    await good.check(world);
  };
  await edited.patch({ spec: good.spec });
  await eventually(isHealed);
  await stage.idle();
  const [{ spec }, working, ready] = [await edited.get(), await stage.working(), await reporter.condition()];
  expect(ready?.status, name).toBe("True");

  for (const edit of bad) {
    const what = `${name}: ${JSON.stringify(edit.spec)}`;
    const writing = edited.patch({ spec: edit.spec });
    if ("refused" in edit) {
      await expect(writing, what).rejects.toThrow(edit.refused);
      continue;
    }
    await writing;
    if ("named" in edit) {
      const [type, reason, message] = edit.named;
      const named = { status: "False", reason, message: expect.stringMatching(message) };
      await eventually(async () => expect(await reporter.condition(type), what).toMatchObject(named));
    }
    await stage.idle();
    expect(await stage.working(), what).toEqual(working);
    const { status, lastTransitionTime } = ready ?? {};
    expect(await reporter.condition(), `${what} leaves Ready alone`).toMatchObject({ status, lastTransitionTime });

    await edited.patch({ spec: undoing(spec, (await edited.get()).spec) });
    await eventually(async () => {
      await isHealed();
      if ("named" in edit) expect((await reporter.condition(edit.named[0]))?.status, what).not.toBe("False");
    });
  }
}
