/** Things to stop, last first. */
export class Cleanup {
  readonly #steps: (() => unknown)[] = [];

  add(step: () => unknown): void {
    this.#steps.push(step);
  }

  async own<T extends { stop(): unknown }>(starting: T | Promise<T>): Promise<T> {
    const started = await starting;
    this.add(() => started.stop());
    return started;
  }

  /** Runs every step, even after one has failed. */
  async run(): Promise<void> {
    const errors: unknown[] = [];
    for (let step = this.#steps.pop(); step; step = this.#steps.pop()) {
      try {
        await step();
      } catch (error) {
        errors.push(error);
      }
    }
    if (errors.length > 0) throw errors.length === 1 ? errors[0] : new AggregateError(errors, "Cleaning up failed");
  }
}

/** Starts something of many parts. Its `stop` stops them all, as does a failure half way. */
export async function assemble<T extends object>(
  start: (cleanup: Cleanup) => Promise<T>,
): Promise<Omit<T, "stop"> & { stop(): Promise<void> }> {
  const cleanup = new Cleanup();
  try {
    return { ...(await start(cleanup)), stop: () => cleanup.run() };
  } catch (error) {
    await cleanup.run();
    throw error;
  }
}
