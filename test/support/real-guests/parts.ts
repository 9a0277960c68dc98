import { assemble, type Cleanup } from "../cleanup.ts";

/** Sets up one thing, such as a link or a route, and tells `cleanup` how to take it away again. */
export type Part = (cleanup: Cleanup) => void | Promise<void>;

/** Parts by a name that holds all that they depend on. A part comes after those that it needs. */
export type WantedParts = Iterable<readonly [name: string, part: Part]>;

/** The parts that are set up now. */
export class Parts {
  readonly #present = new Map<string, { stop(): Promise<void> }>();

  /** Takes away what is no longer wanted, newest first, and then sets up what is missing. */
  async match(parts: WantedParts): Promise<void> {
    const wanted = new Map(parts);
    for (const [name, part] of [...this.#present].reverse()) {
      if (wanted.has(name)) continue;
      this.#present.delete(name);
      await part.stop();
    }
    for (const [name, setUp] of wanted) {
      if (this.#present.has(name)) continue;
      this.#present.set(name, await assemble(async (cleanup) => (await setUp(cleanup), {})));
    }
  }
}
