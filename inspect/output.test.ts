import { expect, test } from "vitest";
import { Output, safe, table } from "./output.ts";

const stream = (isTTY = false) => ({
  isTTY,
  text: "",
  write(text) {
    this.text += text;
  },
});

test("a table aligns its columns and shows control characters as text", () => {
  expect(
    table(
      ["NAME", ">COST"],
      [
        ["a\u001b[2J\nb", "12.50"],
        ["c", undefined],
      ],
    ),
  ).toEqual(["NAME            COST", "a\\u001b[2J b   12.50", "c                  -"]);
  expect(safe("x\u202ey\u009b")).toBe("x\\u202ey\\u009b");
});

test("JSON keeps every value and holds no raw control character", () => {
  const [out, report] = [stream(), { name: "a\u009b\u001b\n\u{e0001}é" }];
  new Output("json", out, stream()).result(report, () => []);
  expect(JSON.parse(out.text)).toEqual(report);
  expect(out.text).toMatch(/^[ -~é\n]*$/);
});

test("progress shows on a terminal only, and is gone before the result", () => {
  const [pipe, terminal] = [stream(), stream(true)];
  for (const stderr of [pipe, terminal]) {
    const output = new Output("table", stream(), stderr);
    output.progress("Reading");
    output.result({}, () => ["done"]);
  }
  expect([pipe.text, terminal.text]).toEqual(["", "\r\u001b[KReading\r\u001b[K"]);
});
