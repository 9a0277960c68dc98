/** Reads YAML and JSON into the values that kubectl would send, and remembers the line of each. */
import {
  Composer,
  CST,
  type Document,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type Node,
  Parser,
  type Scalar,
  type YAMLError,
  type YAMLMap,
} from "yaml";
import { quote } from "../../api/finding.ts";
import type { JsonObject } from "../../api/json.ts";
import { isRecord } from "../../lib/json.ts";
import { Unreadable } from "./problem.ts";
import { resolvePlain } from "./scalars.ts";

export const DEEPEST_NESTING = 100;
/** What the aliases of one file may add. A value counts as one, and one more for every 100 characters. */
export const MOST_ALIASED_VALUES = 100_000;
/** In one document. The parser keeps about 500 bytes for each word, bracket, comma, line break and run of spaces. */
export const MOST_TOKENS = 500_000;
/** The keys from a document's top down to a value, together. Each finding and each comparison spells them out. */
export const LONGEST_FIELD = 4096;

const MOST_REREAD_CHARACTERS = 2 ** 21;

/** A piece of a file that holds one document. */
export interface Chunk {
  text: string;
  firstLine: number;
}

interface Anchored {
  value: unknown;
  size: number;
  height: number;
}

/** The value of YAML that stands inside a field. Undefined if it cannot be read. */
export function readValue(text: string): unknown {
  try {
    return new YamlReader().read({ text, firstLine: 1 }).value;
  } catch (error) {
    if (error instanceof Unreadable) return undefined;
    throw error;
  }
}

/** Reads the documents of one file. */
export class YamlReader {
  readonly repeatedKeys: { key: string; line: number }[] = [];
  readonly #lines = new WeakMap<object, Map<string, number> | number[]>();
  #anchors = new Map<string, Anchored | undefined>();
  #lineAt: (offset: number) => number = () => 1;
  #reread = 0;
  #aliased = 0;
  #size = 0;
  #deepest = 0;
  #fieldLength = 0;

  /** The line of a key or list item, in a value that this reader returned. */
  lineOf(parent: object, key: string): number | undefined {
    const lines = this.#lines.get(parent);
    return Array.isArray(lines) ? lines[Number(key)] : lines?.get(key);
  }

  read({ text, firstLine }: Chunk): { value: unknown; line: number } {
    if (text.length > MOST_TOKENS) requireFewTokens(text, firstLine);
    this.#anchors = new Map();
    this.#fieldLength = 0;
    const [document, next] = this.#parseLeniently(text, firstLine);
    if (next?.contents && !(isScalar(next.contents) && !next.contents.value)) {
      const line = this.#lineAt(next.range[0]);
      throw new Unreadable("kubectl would ignore everything from here to the next ---", "Put --- before it", line);
    }
    return { value: this.#convert(document?.contents, 0), line: this.#line(document?.contents) };
  }

  /** kubectl lets brackets and quotes continue at any indentation. Such a line is indented, and the text read again. */
  #parseLeniently(text: string, firstLine: number): Document.Parsed[] {
    const lines = text.split("\n");
    let refusal: Unreadable | undefined;
    for (let indented = -1; ;) {
      const documents = this.#parse(lines.join("\n"), firstLine);
      const [error] = documents[0]?.errors ?? [];
      if (!error) return documents;
      let index = this.#lineAt(error.pos[0]) - firstLine;
      const openQuote = /^Missing closing (.)quote/.exec(error.message)?.[1];
      const blamed = openQuote ? lines.findLastIndex((line, at) => at <= index && line.includes(openQuote)) : index;
      refusal ??= syntaxError(error, lines[blamed] ?? "", blamed + firstLine);
      if (openQuote) index = lines.findIndex((line, at) => at > index && line.trim() !== "");
      this.#reread += text.length;
      const mayHelp = openQuote || error.message.includes("sufficiently indented");
      if (!mayHelp || index <= indented || index >= lines.length || this.#reread > MOST_REREAD_CHARACTERS)
        throw refusal;
      lines[index] = " ".repeat(DEEPEST_NESTING) + lines[index];
      indented = index;
    }
  }

  #parse(text: string, firstLine: number): Document.Parsed[] {
    const counter = new LineCounter();
    counter.addNewLine(0);
    this.#lineAt = (offset) => counter.linePos(offset).line + firstLine - 1;
    const composer = new Composer({ schema: "failsafe", uniqueKeys: false, strict: false });
    const [document, next] = composer.compose(this.#tokens(text, counter), true, text.length);
    return [document, next].filter((each) => each !== undefined);
  }

  /** Stops at the first level too many, before any recursion has seen it. */
  *#tokens(text: string, counter: LineCounter): Generator<CST.Token> {
    const parser = new Parser(counter.addNewLine);
    for (const lexeme of new Lexer().lex(text)) {
      yield* parser.next(lexeme);
      if (parser.stack.length > DEEPEST_NESTING + 2) throw tooDeep(this.#lineAt(parser.offset));
    }
    yield* parser.end();
  }

  #line(node: unknown): number {
    return this.#lineAt((node as Node | null)?.range?.[0] ?? 0);
  }

  #convert(node: unknown, depth: number): unknown {
    if (isAlias(node)) return this.#expand(node.source, depth, this.#line(node));
    if (!isScalar(node) && !isMap(node) && !isSeq(node)) return null;
    const before = { size: this.#size, deepest: this.#deepest };
    if (node.anchor) this.#anchors.set(node.anchor, undefined);
    this.#deepest = depth;
    this.#size += 1;
    let value: unknown;
    if (isScalar(node)) value = this.#scalar(node);
    else if (isMap(node)) value = this.#map(node, depth);
    else {
      const items = node.items.map((item) => this.#convert(item, depth + 1));
      this.#lines.set(
        items,
        node.items.map((item) => this.#line(item)),
      );
      value = items;
    }
    if (node.anchor)
      this.#anchors.set(node.anchor, { value, size: this.#size - before.size, height: this.#deepest - depth });
    this.#deepest = Math.max(this.#deepest, before.deepest);
    return value;
  }

  /** The value is shared, not copied, so a bomb is measured without being set off. */
  #expand(name: string, depth: number, line: number): unknown {
    const anchored = this.#anchors.get(name);
    if (!anchored) {
      const fix = "Define the anchor earlier in the same document, and not around its alias";
      throw new Unreadable(`the alias ${quote(name)} has no finished anchor`, fix, line);
    }
    this.#size += anchored.size;
    this.#aliased += anchored.size;
    this.#deepest = Math.max(this.#deepest, depth + anchored.height);
    if (this.#deepest > DEEPEST_NESTING) throw tooDeep(line);
    if (this.#aliased <= MOST_ALIASED_VALUES) return anchored.value;
    throw new Unreadable(`its aliases expand to more than ${MOST_ALIASED_VALUES} values`, "Nest fewer aliases", line);
  }

  #scalar(node: Scalar): unknown {
    const text = node.source ?? "";
    this.#size += Math.floor(text.length / 100);
    if (node.tag === "tag:yaml.org,2002:binary") return Buffer.from(text, "base64").toString();
    const resolves = node.tag ? /^tag:yaml.org,2002:(int|float|bool|null)$/.test(node.tag) : node.type === "PLAIN";
    const value = resolves ? resolvePlain(text) : text;
    if (!Number.isNaN(value)) return value;
    throw new Unreadable(`${text} is a number that JSON cannot hold`, "Put it in quotes", this.#line(node));
  }

  /** A later key wins, and in kubectl so does a later `<<`. */
  #map(node: YAMLMap, depth: number): JsonObject {
    const entries = new Map<string, unknown>();
    const lines = new Map<string, number>();
    const written = new Set<string>();
    for (const pair of node.items) {
      const line = this.#line(pair.key);
      const key = this.#convert(pair.key, depth + 1);
      const value = this.#under(key, line, () => this.#convert(pair.value, depth + 1));
      if (typeof key === "object") {
        const fix = "If this is a template, check what it renders";
        throw new Unreadable("a key is empty, a list or a map, as in {{ }}", fix, line);
      }
      if (key === "<<" && isScalar(pair.key) && pair.key.type === "PLAIN") {
        for (const source of [value].flat().toReversed()) {
          if (!isRecord(source)) throw new Unreadable("<< merges something other than a map", "Correct it", line);
          for (const [name, merged] of Object.entries(source)) {
            entries.set(name, merged);
            lines.set(name, this.lineOf(source, name) ?? line);
          }
        }
        continue;
      }
      const name = `${key as string | number | boolean}`;
      if (written.has(name)) this.repeatedKeys.push({ key: name, line });
      written.add(name);
      entries.set(name, value);
      lines.set(name, line);
    }
    const object = Object.fromEntries(entries);
    this.#lines.set(object, lines);
    return object;
  }

  #under(key: unknown, line: number, convert: () => unknown): unknown {
    const length = typeof key === "string" ? key.length : 0;
    this.#fieldLength += length;
    if (this.#fieldLength > LONGEST_FIELD)
      throw new Unreadable(`the keys of a field have more than ${LONGEST_FIELD} characters`, "Shorten them", line);
    const value = convert();
    this.#fieldLength -= length;
    return value;
  }
}

/** The lexer keeps nothing, so this refuses a document before any memory is spent on it. */
function requireFewTokens(text: string, firstLine: number): void {
  let [count, brackets, line] = [0, 0, firstLine];
  for (const lexeme of new Lexer().lex(text)) {
    if (lexeme !== CST.SCALAR) count += 1;
    if (lexeme === "[" || lexeme === "{") brackets += 1;
    else if (lexeme === "]" || lexeme === "}") brackets -= 1;
    else if (lexeme.includes("\n")) line += lexeme.split("\n").length - 1;
    if (brackets > DEEPEST_NESTING + 1) throw tooDeep(line);
    if (count <= MOST_TOKENS) continue;
    throw new Unreadable(
      `this document has more than ${MOST_TOKENS} words, signs and spaces`,
      "Split it with ---",
      firstLine,
    );
  }
}

function tooDeep(line: number): Unreadable {
  return new Unreadable(`is nested more than ${DEEPEST_NESTING} levels deep`, "Flatten it", line);
}

function syntaxError({ code, message }: YAMLError, text: string, line: number): Unreadable {
  const hints: [applies: boolean, fix: string][] = [
    [code === "TAB_AS_INDENT", "Indent with spaces"],
    [text.includes("\u00a0"), "Replace the no-break space with a plain one"],
    [text.startsWith("```"), "Remove the Markdown fence"],
    [/^\s*\/[/*]/.test(text), "Remove the comment: JSON has none, and YAML's start with #"],
  ];
  const fix = hints.find(([applies]) => applies)?.[1] ?? "Check the indentation, brackets and quotes";
  // The parser's message may go on to quote the input, which may be a Secret.
  return new Unreadable(`is not valid YAML: ${message.split(": ")[0]?.slice(0, 120)}`, fix, line);
}
