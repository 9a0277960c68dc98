import { describe, expect, test } from "vitest";
import { HetznerError } from "./errors.ts";
import { Once, sendCounted, SETTLE_MS } from "./once.ts";
import { ownerLabels } from "./ownership.ts";

const labels = ownerLabels({ id: "0123456789abcdef", namespace: "team", name: "prod" }, { kind: "Owner", name: "a" });
const LATE_MS = SETTLE_MS - 1;
const lost = () => new HetznerError("connection_lost", "No reply", { unclear: true });
const refused = () => new HetznerError("invalid_input", "No", { status: 422 });

/** What can become of one create. `take` makes it take effect, and throws if the name is in use. */
const FATES = {
  answered: (world, take) => take(),
  refused: () => Promise.reject(refused()),
  "lost on the way there": () => Promise.reject(lost()),
  "lost on the way back": (world, take) => {
    take();
    throw lost();
  },
  "lost, and listed late": (world, take) => {
    take(LATE_MS);
    throw lost();
  },
  "lost, and carried out late": (world, take) => {
    world.pending.push({ atMs: world.nowMs + LATE_MS, take });
    throw lost();
  },
};

/** What can happen before the next try. */
const GAPS = {
  nothing: () => {},
  "a long wait": (world) => world.pass(SETTLE_MS + 1),
  "a restart": (world) => world.restart(),
  "a move": (world) => {
    world.restart();
    world.ownerUID += "-moved";
  },
};

/** One kind of resource at Hetzner, a process that caches it, and an owner that stores an intent. */
class World {
  nowMs = 1_000_000;
  resources = [];
  pending = [];
  fate = FATES.answered;
  ownerUID = "uid";
  storedName = undefined;
  sent = 0;
  noun = "thing";

  constructor() {
    this.restart();
  }

  restart() {
    this.once = new Once({ now: () => this.nowMs });
    this.cache = this.listed();
  }

  pass(ms) {
    this.nowMs += ms;
    const due = this.pending.filter(({ atMs }) => atMs <= this.nowMs);
    this.pending = this.pending.filter((each) => !due.includes(each));
    for (const { take, request } of due) if (!this.resources.some(({ name }) => name === request.name)) take();
  }

  listed() {
    return this.resources.filter(({ listedAtMs }) => listedAtMs <= this.nowMs);
  }

  get intent() {
    return {
      id: this.ownerUID,
      name: this.storedName,
      store: async (name) => void (this.storedName = name),
      withdraw: async () => void (this.storedName = undefined),
    };
  }

  holderOf = (name) => this.cache.find((each) => each.name === name);
  read = async (id) => this.resources.find((each) => each.id === id);
  load = async () => void (this.cache = this.listed());
  requireWritable = () => {};
  accountFor = async () => {};
  search = async ({ name }) => this.listed().filter((each) => each.name === name);

  create = async (request) => {
    expect(this.storedName, "the intent is stored before the request leaves").toBe(request.name);
    this.sent += 1;
    const take = (unlistedMs = 0) => {
      if (this.resources.some(({ name }) => name === request.name))
        throw new HetznerError("uniqueness_error", "In use", { status: 409 });
      this.resources.push({ ...request, id: this.sent, listedAtMs: this.nowMs + unlistedMs });
      return this.resources.at(-1);
    };
    try {
      const created = await this.fate(this, take);
      this.cache.push(created);
      return created;
    } finally {
      for (const each of this.pending) each.request ??= request;
    }
  };

  /** The owner asks for another name each time, so only the stored one can keep a second resource out. */
  try(fate = FATES.answered) {
    this.fate = fate;
    return this.once.create(this, { name: `name-${this.sent}`, labels }, {}, this.intent);
  }

  /** Deletes as an owner does, and returns when it would drop its finalizer. */
  async remove() {
    for (;;) {
      const waitMs = await this.once.confirm({ labels, intents: [this.intent] }, [this], {});
      if (waitMs === 0 && this.cache.length === 0) return;
      this.resources = this.resources.filter((each) => !this.cache.includes(each));
      this.cache = [];
      this.pass(waitMs);
    }
  }
}

function* histories(tries) {
  yield [];
  if (tries === 0) return;
  for (const fate of Object.keys(FATES))
    for (const gap of Object.keys(GAPS)) for (const rest of histories(tries - 1)) yield [[fate, gap], ...rest];
}

/** An owner stops trying once it has its resource. */
async function play(history) {
  const world = new World();
  for (const [fate, gap] of history) {
    world.created ??= await world.try(FATES[fate]).catch((error) => {
      if (!(error instanceof HetznerError)) throw error;
    });
    GAPS[gap](world);
  }
  return world;
}

describe("after any three tries, with any restarts, moves and waits between them", () => {
  test("an owner that goes on trying ends with exactly one resource", async () => {
    const wrong = [];
    for (const history of histories(3)) {
      const world = await play(history);
      world.created ??= await world.try().catch(() => (world.pass(SETTLE_MS), world.try()));
      world.pass(10 * SETTLE_MS);
      if (world.resources.length !== 1 || world.resources[0] !== world.created) wrong.push(history);
    }
    expect(wrong.slice(0, 3)).toEqual([]);
  });

  test("an owner that lets go leaves nothing, then or later", async () => {
    const wrong = [];
    for (const history of histories(3)) {
      const world = await play(history);
      await world.remove();
      world.pass(10 * SETTLE_MS);
      if (world.resources.length > 0) wrong.push(history);
    }
    expect(wrong.slice(0, 3)).toEqual([]);
  });
});

test("a clear refusal withdraws the intent, so that the owner can go at once", async () => {
  const world = await play([["refused", "nothing"]]);

  expect(world.storedName).toBeUndefined();
  expect(await world.once.confirm({ labels, intents: [world.intent] }, [world], {})).toBe(0);
});

test("a refusal reaches the owner although its intent cannot be withdrawn", async () => {
  const world = Object.assign(new World(), { fate: FATES.refused });
  const intent = { ...world.intent, withdraw: () => Promise.reject(new Error("Conflict")) };

  await expect(world.once.create(world, { name: "a", labels }, {}, intent)).rejects.toMatchObject({
    code: "invalid_input",
  });
});

test("a refusal keeps the intent while an earlier try may still land", async () => {
  const world = await play([
    ["lost, and carried out late", "nothing"],
    ["refused", "nothing"],
  ]);

  expect(world.storedName).toBe("name-0");
});

test("an owner waits for a create that is still in flight, however long it takes", async () => {
  const world = new World();
  const reply = Promise.withResolvers();
  const reached = Promise.withResolvers();
  const creating = world.try((_world, take) => (reached.resolve(), reply.promise.then(() => take())));
  await reached.promise;

  world.pass(10 * SETTLE_MS);

  expect(await world.once.confirm({ labels, intents: [world.intent] }, [world], {})).toBe(SETTLE_MS);
  reply.resolve();
  await creating;
});

test("a stranger's resource of the same name is never taken for ours", async () => {
  const world = new World();
  world.resources.push({ id: 99, name: "name-0", labels: { team: "other" }, listedAtMs: 0 });

  await expect(world.try()).rejects.toMatchObject({ code: "name_taken", message: expect.stringContaining("thing 99") });
  expect(world.storedName).toBeUndefined();
});

test("a new process waits out creates that nothing records", async () => {
  const world = new World();
  const holdings = { labels, intents: [], unrecorded: true };

  expect(await world.once.confirm(holdings, [world], {})).toBe(SETTLE_MS);
  world.pass(SETTLE_MS);
  expect(await world.once.confirm(holdings, [world], {})).toBe(0);
});

test.for([
  ["is answered", undefined, 1],
  ["gets no clear answer", lost(), 1],
  ["is refused", refused(), 0],
])("an action that %s leaves its count at the right number", async ([_name, error, expected]) => {
  let count = 0;
  let countWhenSent;
  const record = { store: async () => (count += 1), withdraw: async () => (count -= 1) };

  const thrown = await sendCounted(record, async () => {
    countWhenSent = count;
    if (error) throw error;
  }).catch((cause) => cause);

  expect({ countWhenSent, count, thrown }).toEqual({ countWhenSent: 1, count: expected, thrown: error });
});
