import { styleText } from "node:util";
import { createLogUpdate } from "log-update";

export interface Display {
  /** A line that stays. */
  say(line: string): void;
  /** The present state. `rows` are facts; `footer` changes too often to be logged. */
  show(rows: readonly string[], footer: string): void;
}

/** Prints each row once, when it appears. */
function plainDisplay(output: NodeJS.WriteStream): Display {
  let shown = new Set<string>();
  return {
    say: (line) => void output.write(`${line}\n`),
    show(rows) {
      for (const row of rows) if (!shown.has(row)) output.write(`    ${row}\n`);
      if (rows.length > 0) shown = new Set(rows);
    },
  };
}

/** Redraws the state below the lines that stay. */
function liveDisplay(output: NodeJS.WriteStream): Display {
  const draw = createLogUpdate(output, { showCursor: true });
  const coloured = (row: string): string =>
    row.replace(/\b(Running|Provisioned|Pending|Provisioning|Deleting)\b/, (phase) =>
      styleText(phase === "Running" || phase === "Provisioned" ? "green" : "yellow", phase),
    );
  return {
    say(line) {
      draw.clear();
      output.write(`${line}\n`);
    },
    show(rows, footer) {
      if (rows.length === 0) return draw.clear();
      draw([...rows.map(coloured), styleText("dim", footer)].map((row) => `    ${row}`).join("\n"));
    },
  };
}

export function createDisplay(output: NodeJS.WriteStream): Display {
  return output.isTTY && output.rows > 0 && process.env.TERM !== "dumb" ? liveDisplay(output) : plainDisplay(output);
}
