interface Link<T> {
  value: T;
  next?: Link<T>;
}

class Fifo<T> {
  #head: Link<T> | undefined;
  #tail: Link<T> | undefined;

  get isEmpty(): boolean {
    return this.#head === undefined;
  }

  push(value: T): void {
    const link = { value };
    if (this.#tail) this.#tail.next = link;
    else this.#head = link;
    this.#tail = link;
  }

  shift(): T | undefined {
    const head = this.#head;
    this.#head = head?.next;
    if (!this.#head) this.#tail = undefined;
    return head?.value;
  }
}

interface Level<T> {
  priority: number;
  lanes: Map<string, Fifo<T>>;
  turns: Fifo<string>;
}

/** Serves the highest priority first, and its lanes in turn. The cost of a call depends only on the number of priorities. */
export class FairQueue<T> {
  readonly #levels: Level<T>[] = [];

  push(value: T, priority: number, lane: string): void {
    let level = this.#levels.find((each) => each.priority === priority);
    if (!level) {
      level = { priority, lanes: new Map(), turns: new Fifo() };
      this.#levels.push(level);
      this.#levels.sort((a, b) => b.priority - a.priority);
    }
    const values = level.lanes.get(lane) ?? new Fifo();
    if (values.isEmpty) level.turns.push(lane);
    values.push(value);
    level.lanes.set(lane, values);
  }

  shift(minPriority = -Infinity): T | undefined {
    const level = this.#levels[0];
    if (!level || level.priority < minPriority) return undefined;
    const lane = level.turns.shift() ?? "";
    const values = level.lanes.get(lane);
    const value = values?.shift();
    if (values?.isEmpty) level.lanes.delete(lane);
    else level.turns.push(lane);
    if (level.turns.isEmpty) this.#levels.shift();
    return value;
  }
}
